//! Extents, halos and vertical sections, as parts of the dump of accesses.

use super::equations::number;
use super::notation::equation_name;
use super::{Notation, Outline};
use itertools::Itertools;
use pleach_cost::Sizes;
use pleach_expr::{Affine, ArrayId, Names};
use pleach_kernel::Role;
use pleach_scope::stencil::{AxisExtent, Extents, PerAxis, Section, Vertical};
use pleach_scope::{AccessId, EquationId, Program};
use serde_json::json;

/// Extents at the sizes that are given.
pub(super) struct Measures<'a> {
    pub extents: Extents<'a>,
    pub sizes: &'a Sizes,
}

impl Measures<'_> {
    /// Adds the block extent of an equation.
    pub fn block(&self, outline: Outline, id: EquationId) -> Outline {
        self.tell(outline, "block_extent", self.fix(self.extents.block(id)).as_ref(), false)
    }

    /// Adds the extent of an access.
    pub fn access(&self, outline: Outline, id: AccessId) -> Outline {
        let program = self.extents.program();
        if program.is_scalar(program[id].array) {
            return outline;
        }
        let extents = self.extents.access(id).and_then(|it| self.fix(it));
        self.tell(outline, "extent", extents.as_ref(), false).note(extents.is_none().then_some("out of reach"))
    }

    /// The halo of each array argument that has axes.
    pub fn halos(&self) -> Outline {
        let (program, names) = (self.extents.program(), Notation::new(self.extents.program()));
        let form = |form: &Affine| names.form(&form.substitute(&|symbol| self.sizes.form(symbol)));
        let halo = |id: ArrayId| {
            let around =
                |axis| self.extents.compute_domain(id, axis).map(|it| format!("{}..{}", form(&it.0), form(&it.1)));
            let domain = (0..program[id].axes.len()).map(around).collect_vec();
            let ranges = domain.iter().map(|range| range.as_deref().unwrap_or(":")).join(", ");
            let outline =
                Outline::new("halo", format!("{}[{ranges}]", names.array(id))).field("array", names.array(id));
            let halo = self.extents.halo(id).and_then(|it| self.fix(it));
            let outline = self.tell(outline.field("compute_domain", domain), "halo", halo.as_ref(), true);
            outline.note(halo.is_none().then_some("never touched"))
        };
        let arrays = (0..program.declared_arrays).map(ArrayId::new);
        let arguments = arrays.filter(|&id| program[id].role != Role::Temp && !program[id].axes.is_empty());
        Outline::new("halos", "halos").with(arguments.map(halo))
    }

    /// None if there are no points at the given sizes.
    fn fix(&self, extents: PerAxis) -> Option<PerAxis> {
        let at = |extent: AxisExtent| extent.at(|symbol| self.sizes.get(symbol)).map(Some);
        extents.into_iter().map(|extent| extent.map_or(Some(None), at)).collect()
    }

    /// Adds a field, and a note if an extent is not zero or `always` asks for one.
    fn tell(&self, outline: Outline, field: &str, extents: Option<&PerAxis>, always: bool) -> Outline {
        let name = |symbol| self.extents.program().param_name(symbol);
        let data = |extent: &AxisExtent| {
            let [before, after] = [&extent.before, &extent.after]
                .map(|width| width.as_constant().map_or_else(|| width.show(&name).into(), number));
            json!({ "before": before, "after": after })
        };
        let text = |extents: &PerAxis| {
            let each = extents.iter().map(|extent| extent.as_ref().map_or("?".into(), |it| it.show(&name)));
            format!("{} {}", field.replace('_', " "), each.format(" "))
        };
        let is_told = |all: &&PerAxis| always || all.iter().flatten().any(|it| it.as_constant() != Some((0, 0)));
        let fields = extents.map(|extents| extents.iter().map(|extent| extent.as_ref().map(data)).collect_vec());
        outline.field(field, fields).note(extents.filter(is_told).map(text))
    }
}

/// The sections of a kernel that sweeps its columns.
pub(super) fn sections(program: &Program) -> Option<Outline> {
    let (Vertical { index, sections }, names) = (program.swept_vertical()?, Notation::new(program));
    let section = |Section { order, lower, upper, equations }: &Section| {
        let is_bounded = !lower.is_empty() && !upper.is_empty();
        let levels = if is_bounded { names.range(lower, upper) } else { "..".into() };
        let outline =
            Outline::new("section", format!("{order} {levels}")).field("order", order).field("levels", levels);
        outline.listed("equations", "runs", equations.iter().map(|&id| equation_name(program, id)))
    };
    Some(
        Outline::new("sections", format!("sections along {index}"))
            .field("index", index)
            .with(sections.iter().map(section)),
    )
}
