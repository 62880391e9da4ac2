// SPDX-License-Identifier: GPL-2.0

//! The virtual machine's hardware, as QEMU's arguments.

use crate::cli::{self, MIB};
use crate::kernel::{Kernel, KernelName};
use crate::{module::Module, site::Site};
use anyhow::Result;
use rkfd_agent::{CONTROL_PORT, READ_ONLY, STREAMS_PORT, WRITABLE};
use serde_json::json;
use std::fs::{self, File};

/// Everything that programs use, without the features that are slow to emulate.
const EMULATED_CPU: &str =
    "max,la57=off,smap=off,pku=off,pks=off,mpx=off,erms=off,fsrm=off,fsrs=off,svm=off";

/// Where QEMU's sandbox has the models' sockets.
pub const SOCKETS: &str = "/run/sockets";
/// And the directories that it serves to the guest, each under its tag.
pub const EXPORTS: &str = "/run/exports";

/// The character devices and the memory that [`super::qemu`] adds.
pub const CONSOLE: &str = "console";

pub fn memory_id(node: u8) -> String {
    format!("ram{node}")
}

pub struct Machine<'a> {
    pub site: &'a Site,
    pub options: &'a cli::Vm,
    pub kernel: &'a Kernel,
    pub has_kvm: bool,
    /// What the guest loads before it is saved.
    pub modules: Vec<String>,
    /// All but those that name a file of this run.
    pub arguments: Vec<String>,
    kernel_arguments: Vec<String>,
}

/// Without the CPU's help, /dev/kvm may be PVM's, which is made for kernels built for it.
fn kvm_works() -> bool {
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpu.split_whitespace()
        .any(|flag| flag == "vmx" || flag == "svm")
        && File::options()
            .read(true)
            .write(true)
            .open("/dev/kvm")
            .is_ok()
}

impl<'a> Machine<'a> {
    pub fn new(
        site: &'a Site,
        options: &'a cli::Vm,
        kernel: &'a Kernel,
        rkfd: &Module,
    ) -> Result<Self> {
        let mut machine = Self {
            site,
            options,
            kernel,
            has_kvm: kvm_works(),
            modules: rkfd.dependencies()?,
            arguments: ["-nodefaults", "-no-reboot", "-display", "none"]
                .map(String::from)
                .into(),
            kernel_arguments: Vec::new(),
        };
        machine.add_board();
        machine.add_gpus();
        machine.add_ports();
        machine.add_file_systems();
        if options.network {
            machine.add("-netdev", "user,id=network");
            machine.add_virtio("virtio-net-pci,netdev=network,romfile=");
            machine.need_module("virtio_net");
        }
        if options.swap.is_some() {
            machine.need_module("zram");
        }
        machine.add_kernel();
        Ok(machine)
    }

    pub fn node_bytes(&self) -> u64 {
        self.options.memory / u64::from(self.options.numa_nodes)
    }

    fn add(&mut self, option: &str, value: impl ToString) {
        self.arguments.extend([option.into(), value.to_string()]);
    }

    fn boot_with(&mut self, words: impl Into<String>) {
        self.kernel_arguments.push(words.into());
    }

    fn need_module(&mut self, name: &str) {
        // The debug kernel has them all built in.
        if self.kernel.name != KernelName::Debug {
            self.modules.push(name.into());
        }
    }

    fn add_board(&mut self) {
        // On q35 a GPU on the root bus cannot have PCIe atomics, but only q35 has an IOMMU.
        if self.options.iommu {
            self.add("-machine", "q35");
            self.add("-device", "intel-iommu,caching-mode=on,intremap=off");
            self.boot_with("intel_iommu=on iommu.strict=1");
        } else {
            self.add("-machine", "pc");
        }
        if self.has_kvm {
            self.add("-accel", "kvm");
            self.add("-cpu", "host");
        } else {
            self.add("-accel", "tcg,thread=multi");
            self.add("-cpu", EMULATED_CPU);
            // A busy host makes the emulated clocks disagree, and starves a CPU for seconds.
            self.boot_with(
                "tsc=reliable no_timer_check nowatchdog rcupdate.rcu_cpu_stall_timeout=120",
            );
        }
        self.add("-smp", format!("{0},sockets={0}", self.options.cpus));
        self.add("-m", format!("{}M", self.options.memory / MIB));
        for node in 0..self.options.numa_nodes {
            self.add("-numa", format!("node,memdev={}", memory_id(node)));
        }
    }

    fn add_gpus(&mut self) {
        for gpu in 0..self.options.gpus() {
            let device = json!({
                "driver": "vfio-user-pci",
                "id": format!("gpu{gpu}"),
                "x-msg-timeout": 60000,
                "socket": { "type": "unix", "path": format!("{SOCKETS}/gpu{gpu}") },
            });
            self.add("-device", device);
        }
    }

    /// Open files and ports do not outlive the reset that a sleep brings. Only PCIe can be spared it.
    fn add_virtio(&mut self, device: &str) {
        let slot = self.arguments.len();
        if self.options.suspendable {
            self.add(
                "-device",
                format!("pcie-root-port,id=port{slot},slot={slot},hotplug=off"),
            );
            self.add(
                "-device",
                format!("{device},bus=port{slot},x-pcie-pm-no-soft-reset=on"),
            );
        } else {
            self.add("-device", device);
        }
    }

    fn add_ports(&mut self) {
        self.add("-serial", format!("chardev:{CONSOLE}"));
        self.add_virtio("virtio-serial-pci,max_ports=8");
        let mut ports = vec![STREAMS_PORT.to_owned(), CONTROL_PORT.to_owned()];
        for gpu in 0..self.options.gpus() {
            self.add(
                "-chardev",
                format!("socket,id=vgpu{gpu},path={SOCKETS}/control{gpu}"),
            );
            ports.push(format!("vgpu{gpu}"));
        }
        self.boot_with(format!("ports={}", ports.len()));
        for name in ports {
            self.add(
                "-device",
                format!("virtserialport,chardev={name},name={name}"),
            );
        }
    }

    /// However many directories a run shares, it has these two devices, and so the same machine.
    fn add_file_systems(&mut self) {
        for (tag, read_only) in [(READ_ONLY, "on"), (WRITABLE, "off")] {
            let how = format!("security_model=none,multidevs=remap,readonly={read_only}");
            self.add(
                "-fsdev",
                format!("local,id={tag},path={EXPORTS}/{tag},{how}"),
            );
            self.add_virtio(&format!("virtio-9p-pci,fsdev={tag},mount_tag={tag}"));
        }
        for name in ["9pnet_virtio", "9p", "overlay"] {
            self.need_module(name);
        }
    }

    fn add_kernel(&mut self) {
        self.boot_with(
            "console=ttyS0 quiet hostname=rkfd oops=panic panic=-1 sysrq_always_enabled",
        );
        // Pages keep their old contents, so that a driver that fails to clear one shows it.
        self.boot_with("init_on_alloc=0");
        // A crash then loses only the last moment of what was written to a share.
        self.boot_with(
            "sysctl.vm.dirty_expire_centisecs=50 sysctl.vm.dirty_writeback_centisecs=50",
        );
        // The rest only saves time.
        self.boot_with("mitigations=off cryptomgr.notests audit=0 lsm=capability i8042.noaux");
        self.add("-append", self.kernel_arguments.join(" "));
    }
}
