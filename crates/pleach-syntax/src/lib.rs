//! Parser and printer of the kernel language.
