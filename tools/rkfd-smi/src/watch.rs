// SPDX-License-Identifier: GPL-2.0

//! The live view.

use crate::{driver, show};
use anyhow::Result;
use clap::Args;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
pub struct Watch {
    /// Show only this process
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// The time between updates
    #[arg(short, long, value_name = "TIME", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Stop after this many updates
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let allowed = Duration::from_millis(10)..=Duration::from_secs(86_400);
    interval
        .filter(|interval| allowed.contains(interval))
        .ok_or("expected seconds, or a time such as 500ms or 5m, from 10ms to 24h")
}

/// The rows of the terminal that standard output is, if it knows.
fn terminal_rows() -> Option<usize> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: The request writes one `winsize`, or nothing.
    unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
    (size.ws_row > 2).then_some(size.ws_row.into())
}

/// As much of `text` as leaves a screen of `rows` unscrolled.
fn fit(text: &str, rows: usize) -> String {
    let count = text.lines().count();
    if count < rows {
        return text.to_owned();
    }
    let shown: String = text.split_inclusive('\n').take(rows - 2).collect();
    format!("{shown}({} more lines)\n", count - (rows - 2))
}

impl Watch {
    pub fn run(&self, json: bool) -> Result<()> {
        self.pid.map(driver::expect_process).transpose()?;
        let (mut out, mut earlier) = (io::stdout().lock(), None);
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            if earlier.is_some() {
                std::thread::sleep(self.interval);
            }
            let status = driver::status(self.pid)?;
            if json {
                show::json(&mut out, &status)?;
            } else {
                let mut text = Vec::new();
                show::tables(&mut text, &status, earlier.as_ref())?;
                let text = String::from_utf8(text)?;
                if out.is_terminal() {
                    let rows = terminal_rows().unwrap_or(usize::MAX);
                    write!(out, "{CLEAR_SCREEN}{}", fit(&text, rows))?;
                } else {
                    writeln!(out, "{text}")?;
                }
            }
            out.flush()?;
            earlier = Some(status);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_interval_may_have_a_unit() {
        let millis = |text| {
            super::parse_interval(text)
                .ok()
                .map(|time| time.as_millis())
        };
        let good = ["0.5", "250ms", "30s", "5m", "1h"].map(millis);
        assert_eq!(good, [500, 250, 30_000, 300_000, 3_600_000].map(Some));
        assert_eq!(["", "s", "5x", "1ms", "25h", "nan"].map(millis), [None; 6]);
    }

    #[test]
    fn a_long_view_is_cut_to_the_screen() {
        assert_eq!(super::fit("a\nb\nc\n", 4), "a\nb\nc\n");
        assert_eq!(super::fit("a\nb\nc\nd\n", 4), "a\nb\n(2 more lines)\n");
    }
}
