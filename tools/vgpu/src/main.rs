// SPDX-License-Identifier: GPL-2.0

//! The `vgpu` command.

#[path = "../../usage.rs"]
mod usage;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser};
use std::error::Error;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use vgpu::chip::{self, Chip, Shape, CHIPS};
use vgpu::{control, peers, vfio, Config, Device, FaultSpec};

/// A register-level model of an AMD GPU, for QEMU's vfio-user-pci device
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Be one GPU, until QEMU disconnects
    Serve(Serve),
    /// Write the firmware files that amdgpu asks for, under DIR/amdgpu
    Firmware { dir: PathBuf },
    /// Check the spelling of faults
    CheckFault {
        #[arg(value_name = "SPEC")]
        specs: Vec<FaultSpec>,
    },
}

#[derive(Args)]
struct Serve {
    /// Where to listen for QEMU
    #[arg(long, value_name = "PATH")]
    socket: PathBuf,
    /// Where to listen for requests that set faults and read counters
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    /// Share VRAM and doorbells with the other models that are given this directory
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
    /// Start with a fault, NAME[:KEY=VALUE,...]; may be repeated
    #[arg(long = "fault", value_name = "SPEC")]
    faults: Vec<FaultSpec>,
    /// The size of VRAM: a power of two from 64M to 64G
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = parse_vram_size)]
    vram: u64,
    /// Which chip to be
    #[arg(long, value_name = "NAME", default_value = CHIPS[0].name)]
    #[arg(value_parser = PossibleValuesParser::new(CHIPS.map(|chip| chip.name)))]
    chip: String,
    /// 1 or 2, if the chip is made of several dies
    #[arg(long, value_name = "N", default_value = "1")]
    xccs: u32,
    /// In all XCCs, up to as many as those have
    #[arg(long, value_name = "N", default_value = "4")]
    compute_units: u32,
    /// Host threads that run workgroups [default: one for each CPU, up to the compute units]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    threads: Option<u8>,
    /// Check each kernel and copy; the request "findings" gives the results
    #[arg(long)]
    check: bool,
    /// Shuffle the order of waves and workgroups, and hold dispatches back
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also log VM faults, and the registers that the model gives no meaning
    #[arg(long)]
    verbose: bool,
}

fn parse_vram_size(text: &str) -> Result<u64, &'static str> {
    let scaled = |unit: char, shift: u32| {
        let number: u32 = text.to_ascii_uppercase().strip_suffix(unit)?.parse().ok()?;
        Some(u64::from(number) << shift)
    };
    let size = scaled('M', 20).or(scaled('G', 30));
    size.filter(|size| size.is_power_of_two() && (64 << 20..=64 << 30).contains(size))
        .ok_or("expected a power of two from 64M to 64G")
}

fn serve(options: Serve) -> Result<(), Box<dyn Error>> {
    // Without the thread that panicked, the guest would only hang.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));

    if options.verbose {
        vgpu::log_verbosely();
    }

    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let default_threads = cpus.min(options.compute_units as usize) as u16;
    let device = Arc::new(Device::new(Config {
        vram_size: options.vram,
        shape: Shape::new(
            Chip::find(&options.chip).ok_or("unknown chip")?,
            options.xccs,
            options.compute_units,
        )?,
        threads: options.threads.map_or(default_threads, u16::from),
        faults: options.faults,
        check: options.check,
        seed: options.seed,
    })?);
    if let Some(path) = &options.peers {
        peers::join(&device, path).map_err(|e| format!("{}: {e}", path.display()))?;
    }
    if let Some(path) = &options.control {
        let listener = UnixListener::bind(path).map_err(|e| format!("{}: {e}", path.display()))?;
        let device = device.clone();
        std::thread::spawn(move || control::serve(&device, &listener));
    }
    let served = vfio::serve(&device, &options.socket);
    if let Some(path) = &options.control {
        // Whoever started the model may have removed it already.
        let _ = std::fs::remove_file(path);
    }
    Ok(served.map_err(|e| format!("{}: {e}", options.socket.display()))?)
}

fn main() -> ExitCode {
    let result = match usage::parse(2) {
        Command::Serve(options) => serve(options),
        Command::Firmware { dir } => {
            chip::ucode::write(&dir).map_err(|e| format!("{}: {e}", dir.display()).into())
        }
        Command::CheckFault { .. } => Ok(()),
    };
    if let Err(error) = &result {
        eprintln!("vgpu: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
