// SPDX-License-Identifier: GPL-2.0

//! Whether a request is *closed*: unable to read a file or the clock. In doubt, it is not.

use crate::comgr::{Action, Data, DATA_KIND_SOURCE, LANGUAGE_HIP};

/// Each way to spell a directive, to join two lines into such a way, to reach the assembler's
/// `.incbin`, or to learn the time or a temporary file's name.
const OPENINGS: [&str; 11] = [
    "#", "%:", "??", "\\\n", "\\\r", "_Pragma", "asm", "__has_", "__DATE", "__TIME", "FILE",
];

/// The beginnings of the options that the runtime gives. None of them names a file.
const CLOSED_OPTIONS: [&str; 11] = [
    "-O",
    "-D",
    "-cl-",
    "-Xclang",
    "-mllvm",
    "-amdgpu-",
    "-mcode-object-version=",
    "-mcumode",
    "-mwavefrontsize64",
    "wavefrontsize64",
    "code_object_v",
];

fn is_closed_text(text: &str) -> bool {
    !OPENINGS.iter().any(|opening| text.contains(opening))
}

pub fn is_closed_source(data: &Data) -> bool {
    data.kind == DATA_KIND_SOURCE && std::str::from_utf8(&data.bytes).is_ok_and(is_closed_text)
}

pub fn is_closed_action(action: &Action) -> bool {
    let is_closed = |option: &String| {
        CLOSED_OPTIONS.iter().any(|start| option.starts_with(start)) && is_closed_text(option)
    };
    // HIP's headers are read from the disk without being asked for.
    action.language != LANGUAGE_HIP && action.options.iter().all(is_closed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_can_reach_outside_is_not_closed() {
        let is_closed = |text: &str| {
            is_closed_source(&Data {
                kind: DATA_KIND_SOURCE,
                name: c"a".into(),
                bytes: text.into(),
            })
        };
        assert!(is_closed("kernel void f(global int *p) { *p = 7 % 2; }"));
        for text in [
            "#include \"a\"",
            "%:include \"a\"",
            "%\\\n:include \"a\"",
            "__asm(\".incbin\")",
            "__TIME__",
        ] {
            assert!(!is_closed(text), "{text}");
        }
    }

    #[test]
    fn an_action_with_an_unknown_option_is_not_closed() {
        let is_closed = |options: &str| {
            let options = options.split(' ').map(String::from).collect();
            is_closed_action(&Action {
                options,
                ..Action::default()
            })
        };
        assert!(is_closed("-O3 -cl-std=CL2.0 -DN=1"));
        for options in [
            "-include a.h",
            "-Xclang -load",
            "-DA=__DA##TE__",
            "@file",
            "-g",
        ] {
            assert!(!is_closed(options), "{options}");
        }
    }
}
