// SPDX-License-Identifier: GPL-2.0

//! The control socket: one request to a line, and one line in reply.

use super::gpu::Gpu;
use super::Device;
use crate::fabric::instruments::fault::{Kind, Spec};
use crate::fabric::instruments::profiler::{Profiler, Scope};
use crate::fabric::instruments::{journal, Instruments};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

const MAX_LINE: u64 = 4096;
const REQUESTS: &str = "fault SPEC, clear [NAME], faults, counter NAME, counters, \
                        unknown-registers, clock, journal start|stop|read, findings, \
                        checked-memory, waves PASID, profile only|except PASID..., \
                        profile renew|stop|read N";

/// Answers `request` with `ok`, `ok RESULT` or `error REASON`.
pub fn answer(device: &Device, request: &str) -> String {
    match device.change(|gpu| execute(gpu, request)) {
        Ok(result) if result.is_empty() => "ok".into(),
        Ok(result) => format!("ok {result}"),
        Err(reason) => format!("error {reason}"),
    }
}

fn spaced(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(" ")
}

fn changeable(kind: Kind) -> Result<Kind, String> {
    match kind {
        Kind::NoMsi | Kind::LazyHdp => {
            Err(format!("{} is chosen when the model starts", kind.name()))
        }
        _ => Ok(kind),
    }
}

fn execute(gpu: &mut Gpu, request: &str) -> Result<String, String> {
    let Instruments {
        faults,
        counters,
        journal,
        profiler,
        incidents,
        checker,
        ..
    } = gpu.instruments();
    let totals = counters.totals().into_iter();
    match request.split_whitespace().collect::<Vec<_>>()[..] {
        ["fault", spec] => {
            let spec: Spec = spec.parse()?;
            changeable(spec.kind)?;
            gpu.set_fault(spec);
        }
        ["clear"] => gpu.clear_faults(|kind| changeable(kind).is_ok()),
        ["clear", name] => {
            let named = changeable(name.parse()?)?;
            gpu.clear_faults(|kind| kind == named);
        }
        ["faults"] => return Ok(spaced(faults.specs().map(Spec::to_string))),
        ["counters"] => return Ok(spaced(totals.map(|(name, n)| format!("{name}={n}")))),
        ["unknown-registers"] => {
            let indices = counters.unknown_indices.iter();
            return Ok(spaced(indices.map(|index| format!("{index:#x}"))));
        }
        ["counter", name] => {
            let value = counters.get(name).map(|value| value.to_string());
            return value.ok_or_else(|| {
                let names = spaced(totals.map(|(name, _)| name.into()));
                format!("unknown counter {name:?}; the counters are {names}")
            });
        }
        ["clock"] => return Ok(journal::now().to_string()),
        ["journal", "start"] => journal.start(),
        ["journal", "stop"] => return Ok(journal.stop().to_string()),
        ["journal", "read"] => return Ok(spaced(journal.read())),
        ["profile", action, ref arguments @ ..] => return profile(profiler, action, arguments),
        ["findings"] => {
            let findings = checker
                .as_ref()
                .map(|checker| checker.lock().findings().clone());
            let mut findings = findings.unwrap_or_default();
            findings.list.extend(incidents.findings().cloned());
            return serde_json::to_string(&findings).map_err(|error| error.to_string());
        }
        ["checked-memory"] => {
            let [covered, taken] = checker
                .as_ref()
                .ok_or("the checker is off")?
                .lock()
                .footprint();
            return Ok(format!("{covered} {taken}"));
        }
        ["waves", pasid] => {
            let waves = gpu.waves(
                pasid
                    .parse()
                    .map_err(|_| "waves takes a PASID, in decimal")?,
            );
            return serde_json::to_string(&waves).map_err(|error| error.to_string());
        }
        _ => return Err(format!("unknown request; the requests are {REQUESTS}")),
    }
    Ok(String::new())
}

fn profile(profiler: &mut Profiler, action: &str, arguments: &[&str]) -> Result<String, String> {
    let pasids = || {
        let pasids: Result<_, _> = arguments.iter().map(|pasid| pasid.parse()).collect();
        pasids.map_err(|_| "a PASID is a decimal number below 65536")
    };
    let number = arguments
        .first()
        .and_then(|number| number.parse().ok())
        .unwrap_or(0);
    let reply = match action {
        "only" => Some(profiler.start(Scope::Only(pasids()?))?.to_string()),
        "except" => Some(profiler.start(Scope::Except(pasids()?))?.to_string()),
        "renew" => profiler.renew(number).map(|()| String::new()),
        "stop" => profiler
            .stop(number)
            .map(|is_complete| is_complete.to_string()),
        "read" => profiler
            .read(number)
            .and_then(|kernel| serde_json::to_string(&kernel).ok()),
        _ => return Err(format!("unknown request; the requests are {REQUESTS}")),
    };
    reply.ok_or_else(|| format!("there is no profile {number} to {action}"))
}

/// Serves each client of `listener` on a thread of its own.
pub fn serve(device: &Device, listener: &UnixListener) {
    std::thread::scope(|scope| {
        for client in listener.incoming().map_while(Result::ok) {
            scope.spawn(move || converse(device, &client));
        }
    });
}

fn converse(device: &Device, mut client: &UnixStream) -> io::Result<()> {
    let mut requests = BufReader::new(client);
    loop {
        let mut line = Vec::new();
        if (&mut requests)
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(());
        }
        let reply = if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
            requests.skip_until(b'\n')?;
            format!("error a request has at most {MAX_LINE} bytes")
        } else {
            answer(device, &String::from_utf8_lossy(&line))
        };
        client.write_all((reply + "\n").as_bytes())?;
    }
}
