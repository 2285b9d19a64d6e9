//! C identifiers for the user's names: the same name wherever that is safe, and never a clash.
//!
//! `int` becomes `int_`, a second `x` in scope becomes `x_1`, and a letter that C compilers disagree on is spelt by its
//! code point.

use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

/// Keywords of C and, for the header's sake, of C++; macros that compilers and common headers define; our own locals.
const RESERVED: &str = "alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class compl \
    complex concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype default \
    delete do done double dynamic_cast else enum EOF errno explicit export extern false float for friend goto I i386 if \
    imaginary INFINITY inline int linux long mips mutable namespace NAN new noexcept noreturn not not_eq NULL nullptr \
    offsetof operator or or_eq pixel powerpc private protected public register reinterpret_cast requires restrict return \
    short signed sizeof sparc static static_assert static_cast status stderr stdin stdout struct sun switch template this \
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using vector virtual \
    void volatile while xor xor_eq";

/// Functions that compilers know or call by themselves, which a function of ours must not replace.
const LIBRARY: &str = "abort abs aligned_alloc alloca bcmp bcopy bzero calloc dcgettext dgettext dprintf timespec_get execl execle execlp \
    execv execve execvp exit ffs ffsimax ffsl ffsll fork fprintf fputc fputs free fscanf fwrite gettext imaxabs index \
    isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit labs llabs \
    main malloc memchr memcmp memcpy memmove mempcpy memset posix_memalign printf putc putchar puts realloc rindex sched_yield scanf \
    snprintf sprintf sscanf stpcpy stpncpy strcasecmp strcat strchr strcmp strcpy strcspn strdup strfmon strftime strlen \
    strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr syscall toascii tolower toupper \
    usleep vfork vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf";

/// The mathematical ones, which also exist with `f` or `l` at the end.
const MATH: &str = "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh cbrt ccos \
    ccosh ceil cexp cimag clog clog10 conj copysign cos cosh cpow cproj creal csin csinh csqrt ctan ctanh drem erf erfc \
    exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan j0 j1 jn ldexp \
    lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow pow10 \
    remainder remquo rint round roundeven scalb scalbln scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma \
    trunc y0 y1 yn";

/// Letters that GCC and Clang both take as they are: Latin, Greek, Cyrillic, kana and the common Chinese characters.
fn is_portable(letter: char) -> bool {
    letter.is_ascii_alphanumeric()
        || letter == '_'
        || letter.is_alphabetic()
            && matches!(letter, 'À'..='ſ' | 'Α'..='ω' | 'А'..='я' | 'ぁ'..='ゖ' | 'ァ'..='ヺ' | '一'..='龥')
}

/// The names in scope.
pub(super) struct Names {
    taken: FxHashSet<String>,
    /// In the order of their declaration, each with its stem and the number to go back to for that stem.
    declared: Vec<(String, String, usize)>,
    next: FxHashMap<String, usize>,
    reserved: FxHashSet<&'static str>,
}

impl Names {
    pub fn new() -> Self {
        let reserved = RESERVED.split(' ').collect();
        Self { taken: FxHashSet::default(), declared: Vec::new(), next: FxHashMap::default(), reserved }
    }

    fn stem(&self, wish: &str) -> String {
        let is_ours = ["_", "pleach", "PLEACH", "omp_", "GOMP_", "MPI", "PMPI", "OMPI"]
            .iter()
            .any(|prefix| wish.starts_with(prefix));
        let mut stem = String::from(if is_ours || wish.starts_with(|c: char| c.is_ascii_digit()) { "v" } else { "" });
        for letter in wish.chars() {
            match letter {
                _ if is_portable(letter) => stem.push(letter),
                _ if letter.is_ascii() => stem.push('_'),
                _ => write!(stem, "u{:04x}", u32::from(letter)).expect("writing to a string cannot fail"),
            }
        }
        let is_from_header = ["_t", "_MAX", "_MIN", "_WIDTH", "_C"].iter().any(|suffix| stem.ends_with(suffix));
        if is_from_header || self.reserved.contains(stem.as_str()) {
            stem.push('_');
        }
        stem
    }

    /// A name like `wish` that is not in scope. An empty wish gives `r0`, `r1`, …
    pub fn declare(&mut self, wish: &str) -> String {
        let stem = self.stem(wish);
        let first = self.next.get(&stem).copied().unwrap_or(0);
        let spell = |number| match (stem.as_str(), number) {
            ("", _) => format!("r{number}"),
            (_, 0) => stem.clone(),
            _ => format!("{stem}_{number}"),
        };
        let (number, name) =
            (first..).map(|n| (n, spell(n))).find(|(_, name)| !self.taken.contains(name)).expect("some name is free");
        self.next.insert(stem.clone(), number + 1);
        self.taken.insert(name.clone());
        self.declared.push((name.clone(), stem, first));
        name
    }

    /// Like [`Names::declare`], for a function that the linker sees.
    pub fn declare_function(&mut self, wish: &str) -> String {
        let is_math = |name: &str| MATH.split(' ').any(|known| known == name);
        let is_known = LIBRARY.split(' ').any(|known| known == wish)
            || is_math(wish)
            || wish.strip_suffix(['f', 'l']).is_some_and(is_math);
        self.declare(&if is_known { format!("{wish}_") } else { wish.to_owned() })
    }

    /// A mark for [`Names::leave`].
    pub fn enter(&self) -> usize {
        self.declared.len()
    }

    /// Frees the names that were declared since the mark.
    pub fn leave(&mut self, mark: usize) {
        for (name, stem, first) in self.declared.drain(mark..).rev() {
            self.taken.remove(&name);
            self.next.insert(stem, first);
        }
    }
}

/// `text` as a C string literal.
pub(super) fn string_literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte.into()]),
            b' '..=b'~' => literal.push(byte.into()),
            _ => write!(literal, "\\{byte:03o}").expect("writing to a string cannot fail"),
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kept_where_safe_and_never_clash() {
        let mut names = Names::new();
        let wishes = ["int", "int_", "λ", "x", "x", "x_1", "", "r0", "int64_t", "_Bool", "pleach_mod", "ℌ", "n*m"];
        let given = wishes.map(|wish| names.declare(wish)).join(" ");
        assert_eq!(given, "int_ int__1 λ x x_1 x_1_1 r0 r0_1 int64_t_ v_Bool vpleach_mod u210c n_m");
        assert_eq!(["expf", "wave"].map(|wish| names.declare_function(wish)), ["expf_", "wave"]);
    }

    #[test]
    fn text_stays_text_in_a_literal() {
        assert_eq!(string_literal("\"??/\nλ1"), r#""\"\?\?/\012\316\2731""#);
    }
}
