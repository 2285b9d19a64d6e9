//! The comparison of the cost model's closed forms with what the interpreter counts.

use pleach::cost::Sizes;
use pleach::cost::{Priced, price};
use pleach::run::count;
use pleach::{Arguments, Kernel, Options};

/// The costs of a kernel without optimization, with every size open.
pub struct Forms(Priced);

impl Forms {
    pub fn new(kernel: &Kernel) -> Self {
        Self(price(kernel, &Options { optimize: false, ..Options::default() }, &Arguments::new()).unwrap())
    }

    /// How many of the four counts of a run have an exact form, or none if the run fails. It is an error if one lies outside
    /// its bounds, or if the instances or the flops have no exact form though no data decide them.
    pub fn compare(&self, kernel: &Kernel, mut arguments: Arguments) -> Result<Option<usize>, String> {
        let Priced { program, cost, .. } = &self.0;
        let sizes = Sizes::new(program, |name| arguments.scalar(name));
        let (Ok(sizes), Ok(counts)) = (sizes, count(kernel, &mut arguments)) else { return Ok(None) };
        let is_certain = |equation: &pleach::scope::Equation| {
            let reaches = program.reaches(&equation.action.roots(&program.exprs));
            equation.is_certain() && reaches.iter().all(|(_, reach)| reach.certain)
        };
        let is_static = program.equations.iter().all(is_certain);
        let pairs = [
            ("instances", &cost.instances, counts.instances, is_static),
            ("flops", &cost.flops, counts.flops, is_static),
            ("bytes", &cost.bytes_accessed, counts.bytes_accessed, false),
            ("footprint", &cost.footprint, counts.footprint, false),
        ];
        let compare = |(name, form, counted, must_be_exact): (&str, &pleach::cost::Quantity, u64, bool)| {
            let ((least, most), counted) = (form.evaluate(&|size| sizes.get(size).unwrap()), counted.into());
            let is_inside = least <= counted && most.as_ref().is_none_or(|most| counted <= *most);
            match (is_inside, form.exact()) {
                (true, Some(_)) => Ok(1),
                (true, None) if !must_be_exact => Ok(0),
                _ => Err(format!(
                    "the {name} differ: {counted} counted, and {least} to {most:?} in the model, at {sizes:?}"
                )),
            }
        };
        pairs.into_iter().map(compare).sum::<Result<_, _>>().map(Some)
    }
}
