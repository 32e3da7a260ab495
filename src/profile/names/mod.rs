//! What functions are called in a profile, and whose they are.

pub(super) mod libraries;
mod short;

use super::Frame;
use addr2line::gimli::DW_LANG_Rust;
use cpp_demangle::{DemangleOptions, Symbol};
use short::without_generics;

impl Frame {
    /// A frame of compiled code, whose `symbol` can be mangled. It is called by its path alone.
    /// Its system name is the whole of a Rust function's name, or the symbol of any other.
    pub(super) fn of_symbol(symbol: &str, file: &str, line: u32) -> Self {
        let rust = addr2line::demangle(symbol, DW_LANG_Rust);
        let whole = rust.as_deref().unwrap_or(symbol);
        let name = without_generics(demangle_cpp(whole).as_deref().unwrap_or(whole));
        Self { system_name: whole.into(), ..Self::new(&name, file, line) }
    }
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    // The library would also take a C function called `f` for the type `float`.
    let symbol = Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    symbol.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_gives_a_short_name_and_a_whole_one() {
        let push_back = "_ZNSt6vectorIiSaIiEE9push_backERKi";
        for (symbol, name, system_name) in [
            ("_RINvNtC3std3mem8align_ofjE", "std::mem::align_of", "std::mem::align_of::<usize>"),
            ("_ZN3app4main17h0123456789abcdefE", "app::main", "app::main"),
            (push_back, "std::vector::push_back", push_back),
            ("_Z4keepIiEvT_", "keep", "_Z4keepIiEvT_"),
            ("_Znwm", "operator new", "_Znwm"),
            ("f", "f", "f"),
        ] {
            let frame = Frame::of_symbol(symbol, "", 0);
            assert_eq!((&*frame.function, &*frame.system_name), (name, system_name));
        }
    }
}
