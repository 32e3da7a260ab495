//! Takes the generic arguments out of a demangled name, where they can run to hundreds of characters.

/// The path of a Rust or C++ function. Rust's older and newer manglings give the same one:
/// `Vec<T>::push` and `<Vec<u8>>::push` both become `Vec::push`.
pub(super) fn without_generics(name: &str) -> String {
    let mut short = String::with_capacity(name.len());
    // Where each open `<` of a qualified path, such as `<Type as Trait>`, is in `short`.
    let mut qualifiers = Vec::new();
    let mut rest = name;
    while let Some(at) = rest.find(['<', '>']) {
        short.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut used = 1;
        if short.ends_with("::operator") || short == "operator" {
            used = rest.find(|symbol| !"<=>".contains(symbol)).unwrap_or(rest.len());
            short.push_str(&rest[..used]);
        } else if rest.starts_with('>') {
            match qualifiers.pop_if(|_| !short.ends_with('-')) {
                Some(start) if is_plain_path(&short[start + 1..]) && rest.starts_with(">::") => {
                    short.remove(start);
                }
                _ => short.push('>'),
            }
        } else if starts_arguments(&short, rest) {
            let Some(length) = bracketed_length(rest) else { break };
            short.truncate(short.trim_end_matches("::").len());
            used = length;
        } else {
            qualifiers.push(short.len());
            short.push('<');
        }
        rest = &rest[used..];
    }
    short + rest
}

/// Whether the `<` that starts `rest` opens the arguments of the name that ends `before`.
fn starts_arguments(before: &str, rest: &str) -> bool {
    let follows_name =
        before.ends_with(|last: char| last.is_alphanumeric() || "_:}".contains(last));
    follows_name && !rest.starts_with("<impl ")
}

/// Whether a type needs no brackets before `::`, as `[u8]` and `Type as Trait` do.
fn is_plain_path(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_') && !text.contains(' ')
}

/// The length of the `<...>` that starts `text`, if it is ever closed.
fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' if !text[..at].ends_with('-') => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(at + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::without_generics;

    #[test]
    fn only_the_path_is_left() {
        for (whole, short) in [
            ("<app::Own>::sample", "app::Own::sample"),
            ("<alloc::vec::Vec<u8>>::push", "alloc::vec::Vec::push"),
            ("alloc::vec::Vec<T,A>::push", "alloc::vec::Vec::push"),
            ("app::run::<fn() -> a::B<u8>>::{closure#0}", "app::run::{closure#0}"),
            ("<a::B<c::D> as e::F<u8>>::g::<u8>", "<a::B as e::F>::g"),
            ("<<a::B<u8>>::f::{closure#0} as c::D<()>>::g", "<a::B::f::{closure#0} as c::D>::g"),
            ("<fn() -> u8 as c::D<()>>::g", "<fn() -> u8 as c::D>::g"),
            ("<[a::B<u8>]>::to_vec", "<[a::B]>::to_vec"),
            ("alloc::slice::<impl [T]>::to_vec", "alloc::slice::<impl [T]>::to_vec"),
            ("push<u8, alloc::alloc::Global>", "push"),
            ("{closure#0}<app::Job>", "{closure#0}"),
            ("std::map<int, std::less<int> >::operator[]", "std::map::operator[]"),
            ("Log<char>::operator<<", "Log::operator<<"),
            ("Pointer<int>::operator->", "Pointer::operator->"),
            ("<anonymous>", "<anonymous>"),
            ("app::cut::<a::B<", "app::cut::<a::B<"),
        ] {
            assert_eq!(without_generics(whole), short);
            assert_eq!(without_generics(short), short);
        }
    }
}
