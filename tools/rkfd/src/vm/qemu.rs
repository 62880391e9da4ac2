// SPDX-License-Identifier: GPL-2.0

//! The processes of a running machine: QEMU, and a model for each GPU.

use super::machine::{memory_id, Machine, CONSOLE, SOCKETS};
use super::{console::Log, exports::Exports};
use crate::{cli::MIB, sandbox::Sandbox};
use anyhow::{bail, ensure, Context, Result};
use command_fds::CommandFdExt;
use nix::sys::{prctl, signal::Signal};
use nix::unistd::geteuid;
use rkfd_agent::{CONTROL_PORT, STREAMS_PORT};
use serde_json::{json, Value};
use std::fs::File;
use std::io::{stderr, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use vgpu_report::Findings;

/// Only catches a hang: a nested machine on a busy host takes minutes.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(1200);

/// What a machine is made of, beside its description.
pub struct Files<'a> {
    /// For each node. The models map it, so it is shared.
    pub memory: &'a [File],
    pub initramfs: &'a File,
    /// Of the CPUs and devices.
    pub state: &'a File,
    pub is_saved: bool,
}

/// The agent's two ports.
pub struct Link {
    pub control: UnixStream,
    pub streams: UnixStream,
}

/// A child that is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    /// It gets a process group of its own, out of reach of the signals that are meant for the job.
    fn start(command: &mut Command) -> Result<Self> {
        command
            .stdin(Stdio::null())
            .stdout(stderr())
            .process_group(0);
        // SAFETY: The closure only makes a system call.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        let program = command.get_program().to_string_lossy().into_owned();
        Ok(Self(
            command
                .spawn()
                .with_context(|| format!("cannot run {program}"))?,
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Fields are dropped in order. A model leaves quietly when QEMU does, but not the other way round.
pub struct Qemu {
    process: Process,
    console: JoinHandle<Log>,
    pub models: Vec<Process>,
    /// To their control sockets.
    controls: Vec<UnixStream>,
    monitor: BufReader<UnixStream>,
    /// The state's file, by the name that QEMU has for it.
    state: String,
    pub verbose: bool,
}

fn start_model(machine: &Machine, gpu: u8, sockets: &Path) -> Result<Process> {
    let socket = sockets.join(format!("gpu{gpu}"));
    let mut command = Command::new(machine.site.file("vgpu")?);
    command.arg("serve").arg("--socket").arg(&socket);
    command
        .arg("--control")
        .arg(sockets.join(format!("control{gpu}")));
    command.arg("--peers").arg(sockets.join("peers"));
    let chip = machine.options.chip.of(gpu);
    command.arg("--chip").arg(chip.name());
    if chip.has_xccs() {
        command.arg(format!("--xccs={}", machine.options.xccs));
    }
    command.arg(format!("--vram={}M", machine.options.vram / MIB));
    command.arg(format!("--compute-units={}", machine.options.compute_units));
    command.args(
        machine
            .options
            .faults
            .iter()
            .map(|fault| format!("--fault={fault}")),
    );
    command.args(machine.options.check.is_on().then_some("--check"));
    command.args(machine.options.seed.map(|seed| format!("--seed={seed}")));
    let mut model = Process::start(&mut command)?;
    while !socket.exists() {
        ensure!(
            model.0.try_wait()?.is_none(),
            "the model of GPU {gpu} did not start"
        );
        thread::sleep(Duration::from_millis(2));
    }
    Ok(model)
}

/// QEMU's command line, and the descriptors that it names.
struct Invocation {
    command: Command,
    inherited: Vec<OwnedFd>,
}

impl Invocation {
    fn new(machine: &Machine, exports: &Exports, sockets: &Path) -> Self {
        let mut sandbox = Sandbox::new(machine.site);
        // What the guest makes in a share belongs to the user, and to the guest that user is root.
        sandbox.options(match geteuid().is_root() {
            true => "--cap-drop CAP_CHOWN",
            false => "--unshare-user --uid 0 --gid 0",
        });
        sandbox.options("--chdir / --clearenv");
        sandbox.mount("--bind", sockets, SOCKETS);
        sandbox.mount("--ro-bind", machine.kernel.image(), "/run/vmlinux");
        exports.mount_in(&mut sandbox);
        let mut command = sandbox.into_command();
        command
            .args(["/usr/bin/qemu-system-x86_64", "-kernel", "/run/vmlinux"])
            .args(&machine.arguments);
        Self {
            command,
            inherited: Vec::new(),
        }
    }

    fn pass_file(&mut self, file: &File) -> Result<String> {
        let copy = file.try_clone()?;
        let path = format!("/proc/self/fd/{}", copy.as_raw_fd());
        self.inherited.push(copy.into());
        Ok(path)
    }

    /// Adds a character device, and returns our end of it.
    fn connect(&mut self, id: &str) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.command.args([
            "-chardev",
            &format!("socket,id={id},fd={}", theirs.as_raw_fd()),
        ]);
        self.inherited.push(theirs.into());
        Ok(ours)
    }

    fn start(mut self) -> Result<Process> {
        Process::start(self.command.preserved_fds(self.inherited))
    }
}

impl Qemu {
    /// Starts to boot, or waits for [`Self::load`] if the files are those of a saved machine.
    pub fn start(machine: &Machine, exports: &Exports, files: &Files) -> Result<(Self, Link)> {
        // Not in TMPDIR, which may be too long for a socket's name.
        let sockets = tempfile::Builder::new()
            .prefix("rkfd.")
            .tempdir_in("/tmp")?;
        let models =
            (0..machine.options.gpus()).map(|gpu| start_model(machine, gpu, sockets.path()));
        let models = models.collect::<Result<_>>()?;
        let connect = |gpu| UnixStream::connect(sockets.path().join(format!("control{gpu}")));
        let controls = (0..machine.options.gpus())
            .map(connect)
            .collect::<Result<_, _>>()?;

        let mut qemu = Invocation::new(machine, exports, sockets.path());
        for (node, file) in (0..).zip(files.memory) {
            let (id, size, path) = (memory_id(node), machine.node_bytes(), qemu.pass_file(file)?);
            let backend =
                format!("memory-backend-file,id={id},size={size},share=on,mem-path={path}");
            qemu.command.args(["-object", &backend]);
        }
        let (initramfs, state) = (
            qemu.pass_file(files.initramfs)?,
            qemu.pass_file(files.state)?,
        );
        qemu.command
            .args(["-initrd", &initramfs, "-qmp", "chardev:monitor"]);
        if files.is_saved {
            qemu.command.args(["-incoming", "defer"]);
        }
        let link = Link {
            control: qemu.connect(CONTROL_PORT)?,
            streams: qemu.connect(STREAMS_PORT)?,
        };
        let (console, monitor) = (qemu.connect(CONSOLE)?, qemu.connect("monitor")?);
        monitor.set_read_timeout(Some(HANG_TIMEOUT))?;

        let verbose = machine.options.verbose;
        let mut qemu = Self {
            process: qemu.start()?,
            console: super::supervisor::spawn_deaf(move || Log::read(console, verbose))?,
            models,
            controls,
            monitor: BufReader::new(monitor),
            state: format!("file:{state}"),
            verbose,
        };
        // By the time that it answers, it has connected to the models.
        qemu.execute("qmp_capabilities", json!({}))
            .context("QEMU did not start")?;
        // Memory is saved apart: QEMU would touch every page of it.
        let on = |name| json!({ "capability": name, "state": true });
        let capabilities = [on("x-ignore-shared"), on("events")];
        qemu.execute(
            "migrate-set-capabilities",
            json!({ "capabilities": capabilities }),
        )?;
        Ok((qemu, link))
    }

    fn request(&self, command: &str, arguments: Value) -> Result<()> {
        let request = json!({ "execute": command, "arguments": arguments, "id": command });
        Ok(self
            .monitor
            .get_ref()
            .write_all(format!("{request}\n").as_bytes())?)
    }

    /// Sends a command of QMP, and reads until a message is `awaited`.
    fn converse(
        &mut self,
        command: &str,
        arguments: Value,
        awaited: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        self.request(command, arguments)?;
        for line in (&mut self.monitor).lines() {
            let message: Value = serde_json::from_str(&line?)?;
            ensure!(
                message["error"].is_null(),
                "QEMU's {command}: {}",
                message["error"]["desc"]
            );
            ensure!(
                message["data"]["status"] != "failed",
                "QEMU's {command} failed"
            );
            if awaited(&message) {
                return Ok(());
            }
        }
        bail!("QEMU has ended")
    }

    fn execute(&mut self, command: &str, arguments: Value) -> Result<()> {
        self.converse(command, arguments, |message| message["id"] == command)
    }

    fn migrate(&mut self, command: &str) -> Result<()> {
        let is_complete = |message: &Value| message["data"]["status"] == "completed";
        self.converse(command, json!({ "uri": self.state }), is_complete)
    }

    pub fn save(&mut self) -> Result<()> {
        self.execute("stop", json!({}))?;
        self.migrate("migrate")
    }

    pub fn load(&mut self) -> Result<()> {
        self.migrate("migrate-incoming")?;
        self.execute("cont", json!({}))
    }

    /// Returns a wait for QEMU to pause the guest, as it does for good after an error of KVM's.
    /// That takes over the reading of the monitor.
    pub fn watch_for_pause(&self) -> Result<impl FnOnce() -> bool> {
        let monitor = self.monitor.get_ref().try_clone()?;
        monitor.set_read_timeout(None)?;
        let messages =
            serde_json::Deserializer::from_reader(BufReader::new(monitor)).into_iter::<Value>();
        Ok(|| {
            messages
                .map_while(Result::ok)
                .any(|message| message["event"] == "STOP")
        })
    }

    /// Has the guest's kernel log the tasks that are blocked.
    pub fn show_blocked_tasks(&self) -> Result<()> {
        let keys = ["alt", "sysrq", "w"].map(|key| json!({ "type": "qcode", "data": key }));
        self.request("send-key", json!({ "keys": keys }))
    }

    /// What the models have found, if they all answer.
    pub fn findings(&self) -> Option<Findings> {
        let mut all = Findings::default();
        for mut control in &self.controls {
            let mut reply = String::new();
            control.set_read_timeout(Some(HANG_TIMEOUT)).ok()?;
            control.write_all(b"findings\n").ok()?;
            BufReader::new(control).read_line(&mut reply).ok()?;
            let Findings { list, lost } = serde_json::from_str(reply.strip_prefix("ok ")?).ok()?;
            all.list.extend(list);
            all.lost += lost;
        }
        Some(all)
    }

    /// Returns once QEMU is gone.
    pub fn stop(self) -> Log {
        drop(self.process);
        self.console.join().unwrap_or_default()
    }
}
