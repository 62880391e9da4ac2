// SPDX-License-Identifier: GPL-2.0

//! The log of the guest's kernel.

use regex_lite::Regex;
use std::collections::VecDeque;
use std::io::{stderr, BufRead, BufReader, Read, Write};

/// What fails a run, when a line begins with it.
const TROUBLE: &str = r"(?x)\]\ (
    WARNING:|BUG:|kernel\ BUG|Oops|Kernel\ panic|UBSAN:|ODEBUG:|DMA-API:\ .*disabling
    |kmemleak:\ (\d+\ new|Kernel\ memory\ leak\ detector\ disabled)
    |INFO:\ trying\ to\ register|INFO:\ task\ .*\ blocked|rcu:\ INFO:\ .*\ stall
    |irq\ \d+:\ nobody\ cared|DMAR:\ \[DMA|.*Fence\ fallback\ timer\ expired
)";

const LAST_LINES: usize = 150;
const LINES_BEFORE_TROUBLE: usize = 20;
const LINES_OF_TROUBLE: usize = 100;

/// The first report matters most, so a long log keeps that as well as its end.
#[derive(Default)]
pub struct Log {
    first_trouble: Vec<String>,
    last: VecDeque<String>,
    pub has_invalid_opcode: bool,
}

impl Log {
    /// Reads until the machine has stopped.
    pub fn read(console: impl Read, verbose: bool) -> Self {
        let trouble = Regex::new(TROUBLE).expect("the pattern is a constant");
        let mut log = Self::default();
        for bytes in BufReader::new(console).split(b'\n').map_while(Result::ok) {
            let line = demangle(&bytes);
            if verbose {
                let _ = writeln!(stderr(), "{line}");
            }
            log.add(trouble.is_match(&line), line);
        }
        log
    }

    fn add(&mut self, is_trouble: bool, line: String) {
        self.has_invalid_opcode |= line.contains(" trap invalid opcode ");
        let is_first = is_trouble && !self.has_trouble();
        if is_first {
            let before = self.last.len().saturating_sub(LINES_BEFORE_TROUBLE);
            self.first_trouble = self.last.drain(..).skip(before).collect();
        }
        if is_first || (1..LINES_OF_TROUBLE).contains(&self.first_trouble.len()) {
            return self.first_trouble.push(line);
        }
        if self.last.len() == LAST_LINES {
            self.last.pop_front();
        }
        self.last.push_back(line);
    }

    pub fn has_trouble(&self) -> bool {
        !self.first_trouble.is_empty()
    }

    pub fn show(&self) {
        let lines: Vec<_> = self
            .first_trouble
            .iter()
            .chain(&self.last)
            .map(String::as_str)
            .collect();
        if !lines.is_empty() {
            crate::say!("the kernel's log:\n{}", lines.join("\n"));
        }
    }
}

/// The kernel prints the names of Rust functions as they are mangled.
fn demangle(line: &[u8]) -> String {
    let (line, mut plain) = (String::from_utf8_lossy(line), Vec::new());
    match rustc_demangle::demangle_stream(&mut line.trim_end().as_bytes(), &mut plain, false) {
        Ok(()) => String::from_utf8_lossy(&plain).into(),
        Err(_) => line.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backtrace_has_plain_names() {
        let line = b"[ 1.5]  _RNvNtCs1234_4rkfd5quota6charge+0x1a/0x40 [rkfd]\r";
        assert_eq!(
            demangle(line),
            "[ 1.5]  rkfd::quota::charge+0x1a/0x40 [rkfd]"
        );
    }

    #[test]
    fn a_long_log_keeps_its_first_report_and_its_end() {
        let line = |number| match number {
            500 | 700 => format!("[ 1.0] WARNING: {number}\n"),
            _ => format!("[ 1.0] no WARNING: {number}\n"),
        };
        let read = |count| Log::read((0..count).map(line).collect::<String>().as_bytes(), false);
        assert!(!read(500).has_trouble());
        let log = read(1000);
        let kept = log.first_trouble.iter().chain(&log.last);
        let numbers = kept.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap());
        assert!(numbers.eq((480..580).chain(850..1000)));
    }
}
