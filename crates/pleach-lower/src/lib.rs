//! Loop generation, the loop IR and the C printer.
