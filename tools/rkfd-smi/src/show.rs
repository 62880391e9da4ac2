// SPDX-License-Identifier: GPL-2.0

//! Output, for people and for programs.

use crate::status::{Device, Process, Status, Time};
use serde::Serialize;
use std::io::{self, Write};
use tabwriter::TabWriter;

/// Changes only if a field has to change its meaning.
const JSON_VERSION: u32 = 1;

/// Writes `body` as a JSON object on one line.
pub fn json(out: &mut impl Write, body: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        body: T,
    }

    let version = JSON_VERSION;
    serde_json::to_writer(&mut *out, &Versioned { version, body })?;
    writeln!(out)
}

/// A process's name with nothing in it that a terminal would act on.
pub fn name(name: &Option<String>) -> String {
    name.as_ref()
        .map_or("?".into(), |name| name.escape_debug().to_string())
}

/// A number of bytes, in at most five characters.
pub fn size(bytes: u64) -> String {
    let (mut value, mut unit) = (bytes as f64, "");
    for larger in ["K", "M", "G", "T", "P", "E"] {
        if value >= 1024.0 {
            (value, unit) = (value / 1024.0, larger);
        }
    }
    let decimals = usize::from(value < 9.95 && !unit.is_empty());
    format!("{value:.decimals$}{unit}")
}

/// Writes the tables of GPUs, processes and queues. Given an `earlier` status, engine times become
/// shares of the time since.
pub fn tables(out: &mut impl Write, status: &Status, earlier: Option<&Status>) -> io::Result<()> {
    // A line without a tab ends a table's columns.
    let mut out = TabWriter::new(out);
    devices(&mut out, status)?;
    if status.processes().next().is_some() {
        processes(&mut out, status, earlier)?;
    }
    if status.processes().any(|(_, one)| has_migrated(one)) {
        shared_memory(&mut out, status)?;
    }
    if status.processes().any(|(_, one)| !one.queues().is_empty()) {
        queues(&mut out, status)?;
    }
    out.flush()
}

fn devices(out: &mut impl Write, status: &Status) -> io::Result<()> {
    writeln!(
        out,
        "GPU\tPCI\tHEALTH\tVRAM\tINTERRUPTS\tCOUNT\tRESCUES\tRESETS"
    )?;
    for device in &status.devices {
        let irq = &device.interrupts;
        let resets = device.scheduler.as_ref().map_or("?".into(), |counts| {
            format!(
                "{} queue, {} device",
                counts.queue_resets, counts.device_resets
            )
        });
        write!(
            out,
            "{}\t{}\t{}\t",
            device.gpu_id, device.pci_address, device.health
        )?;
        write!(
            out,
            "{}/{}\t",
            size(device.vram_used),
            size(device.vram_size)
        )?;
        write!(out, "{} ({})\t", irq.mode, irq.reason)?;
        writeln!(out, "{}\t{}\t{resets}", irq.interrupts, irq.rescues)?;
    }
    Ok(())
}

fn processes(out: &mut impl Write, status: &Status, earlier: Option<&Status>) -> io::Result<()> {
    let busy = |device: &Device, process: &Process, engine: fn(&Time) -> u64| {
        let Some(earlier) = earlier else {
            return format!("{:.1}s", engine(&process.time) as f64 / 1e9);
        };
        let before = earlier.find(device, process.pid);
        let spent =
            engine(&process.time).saturating_sub(before.map_or(0, |(_, old)| engine(&old.time)));
        let elapsed = status.time_ns.saturating_sub(earlier.time_ns).max(1);
        format!("{:.0}%", (100.0 * spent as f64 / elapsed as f64).min(100.0))
    };

    write!(out, "\nPID\tGPU\tVRAM\tEVICTED\tGTT\tUSERPTR\t")?;
    writeln!(out, "COMPUTE\tSDMA\tSIGNALS\tWAITERS\tNAME")?;
    for (device, process) in status.processes() {
        let Process { memory, events, .. } = process;
        write!(out, "{}\t{}\t", process.pid, device.gpu_id)?;
        for bytes in [memory.vram, memory.vram_evicted, memory.gtt, memory.userptr] {
            write!(out, "{}\t", size(bytes))?;
        }
        write!(out, "{}\t", busy(device, process, |time| time.compute_ns))?;
        write!(out, "{}\t", busy(device, process, |time| time.sdma_ns))?;
        write!(out, "{}/{}\t", events.signal_events, events.signal_slots)?;
        writeln!(out, "{}\t{}", events.waiters, name(&process.name))?;
    }
    Ok(())
}

/// Every ROCm process has ranges, so those alone are not worth a table.
fn has_migrated(process: &Process) -> bool {
    process.svm.gpu_faults + process.svm.to_vram != 0
}

fn shared_memory(out: &mut impl Write, status: &Status) -> io::Result<()> {
    write!(out, "\nPID\tGPU\tXNACK\tRANGES\tGPU-FAULTS\tCPU-FAULTS\t")?;
    writeln!(out, "IN-VRAM\tTO-VRAM\tTO-SYSTEM\tEVICTED")?;
    for (device, process) in status.processes().filter(|(_, one)| has_migrated(one)) {
        let (svm, pid) = (&process.svm, process.pid);
        let xnack = if svm.xnack { "on" } else { "off" };
        write!(out, "{pid}\t{}\t{xnack}\t{}\t", device.gpu_id, svm.ranges)?;
        let sizes = [svm.vram, svm.to_vram, svm.to_system, svm.evicted].map(size);
        writeln!(
            out,
            "{}\t{}\t{}",
            svm.gpu_faults,
            svm.cpu_faults,
            sizes.join("\t")
        )?;
    }
    Ok(())
}

fn queues(out: &mut impl Write, status: &Status) -> io::Result<()> {
    writeln!(
        out,
        "\nPID\tGPU\tQUEUE\tTYPE\tSTATE\tPRIORITY\tREAD\tWRITTEN\tPACKET"
    )?;
    for (device, process) in status.processes() {
        for queue in process.queues() {
            write!(out, "{}\t{}\t{}\t", process.pid, device.gpu_id, queue.id)?;
            write!(
                out,
                "{}\t{}\t{}\t",
                queue.r#type, queue.state, queue.priority
            )?;
            writeln!(
                out,
                "{}\t{}\t{}",
                queue.read_pointer, queue.write_pointer, queue.packet
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_short() {
        let sizes = [0, 1023, 1024, 1536 << 10, 10 << 20, u64::MAX].map(size);
        assert_eq!(sizes, ["0", "1023", "1.0K", "1.5M", "10M", "16E"]);
    }

    /// Programs depend on every name here.
    #[test]
    fn json_keeps_its_format() {
        let process = Process {
            queues: Some(vec![Default::default()]),
            ..Process::default()
        };
        let device = Device {
            scheduler: Some(Default::default()),
            processes: vec![process],
            ..Device::default()
        };
        let (mut text, devices) = (Vec::new(), vec![device]);
        json(
            &mut text,
            &Status {
                time_ns: 1,
                devices,
            },
        )
        .unwrap();
        let parse = |text| serde_json::from_slice::<serde_json::Value>(text).unwrap();
        assert_eq!(parse(&text), parse(include_bytes!("status.json")));
    }
}
