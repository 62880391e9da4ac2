// SPDX-License-Identifier: GPL-2.0

//! The tree under `/sys/class/kfd/kfd/topology`, from which clients learn the machine's shape.
//!
//! Nodes are numbered without gaps: one for each NUMA node, then one for each GPU.

use kernel::{
    init::InPlaceInit,
    new_mutex,
    prelude::{fmt, CStr, KVec, Result, GFP_KERNEL},
    str::CString,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, Mutex,
    },
};

use crate::{
    abi::flag_if,
    device::Gpu,
    hw::chip::{self, Chip},
    logic::debug::WATCHPOINTS,
    process::registry,
    sys::{
        global::{Global, Published},
        numa,
        sysfs::Directory,
    },
};

static TOPOLOGY: Global<Mutex<Topology>> = Global::new();
/// Clients read it before and after a scan, and scan again if it has changed.
static GENERATION: Atomic<u32> = Atomic::new(0);

pub(crate) const AMD_VENDOR_ID: u32 = 0x1002;
/// The capability of 64-bit doorbells that hold a packet index.
const DOORBELL_TYPE_2: u32 = 2 << 12;
/// The registers have ECC, so a 16-bit load clears the other half. ROCm's compiler must know.
const SRAM_ECC: u32 = 1 << 26;
/// The `SVM` ioctl works. libhsakmt then uses it for host memory and save areas too.
const SVM_API: u32 = 1 << 27;
/// `RUNTIME_ENABLE` works. Without it, ROCr 6.4 and later cannot start again after a shutdown.
const EXCEPTION_FIRMWARE: u32 = 1 << 29;
/// `DBG_TRAP` works, with launch overrides and launch modes.
const DEBUGGER: u32 = 7 << 15;
const PRECISE_MEMORY_OPERATIONS: u32 = 1 << 18;
const WATCHES: u32 = 1 << 7 | WATCHPOINTS.ilog2() << 8;

pub(crate) fn capability(chip: &Chip) -> u32 {
    let precision = u32::from(!chip.debug.is_global) * PRECISE_MEMORY_OPERATIONS;
    DOORBELL_TYPE_2 | SRAM_ECC | SVM_API | EXCEPTION_FIRMWARE | DEBUGGER | WATCHES | precision
}

pub(crate) fn debug_properties(chip: &Chip) -> u32 {
    const ALWAYS_IDENTIFIED: u32 = 1 << 10;
    let (lowest, always) = (chip.debug.watch_shift, chip.debug.always_identifies);
    lowest | (lowest + 23) << 4 | (u32::from(always) * ALWAYS_IDENTIFIED)
}

const HEAP_SYSTEM: u32 = 0;
const HEAP_VRAM_PUBLIC: u32 = 1;
const HEAP_VRAM_PRIVATE: u32 = 2;

const CACHE_OF_DATA_IN_A_CU: u32 = 9;

const LINK_PCIE: u32 = 2;
const LINK_QPI: u32 = 5;
const LINK_ENABLED: u32 = 1;
/// What clients take for the cost of one hop.
const HOP_WEIGHT: u32 = 20;

/// Adds to `$directory` a `properties` file of `name value` lines, whose values are fixed now.
/// With `for GPU`, only those who may use that GPU can read it.
macro_rules! properties {
    ($directory:expr, $(for $gpu:ident)? { $($name:ident: $value:expr,)* }) => {{
        #[allow(clippy::cast_lossless, reason = "the values are of several types")]
        let lines = [$((stringify!($name), $value as u64),)*];
        $(let $gpu = $gpu.clone();)?
        $directory.file(c"properties", move |file| {
            $($gpu.check_access()?;)?
            lines.iter().try_for_each(|(name, value)| Ok(writeln!(file, "{name} {value}")?))
        })
    }};
}

/// Fills `root` with the machine, and keeps it while the result lives.
pub(crate) fn publish(mut root: Directory) -> Result<Published<Mutex<Topology>>> {
    root.file(c"generation_id", |file| {
        Ok(writeln!(file, "{}", GENERATION.load(Relaxed))?)
    })?;
    root.file(c"system_properties", |file| {
        Ok(file.write_str("platform_oem 0\nplatform_id 0\nplatform_rev 0\n")?)
    })?;
    let topology = Arc::pin_init(new_mutex!(Topology { nodes: None, root }), GFP_KERNEL)?;
    let published = TOPOLOGY.publish(topology);
    update().map(|()| published)
}

/// Shows the GPUs that the registry has now. On failure there are no nodes.
pub(crate) fn update() -> Result {
    TOPOLOGY.get()?.lock().rebuild()
}

/// The `topology` directory.
pub(crate) struct Topology {
    nodes: Option<Directory>,
    root: Directory,
}

impl Topology {
    fn rebuild(&mut self) -> Result {
        GENERATION.add(1, Relaxed);
        self.nodes = None;
        let (gpus, mut cpus) = (&registry::get()?.gpus()?, KVec::new());
        for cpu in numa::nodes() {
            cpus.push(cpu, GFP_KERNEL)?;
        }
        let machine = Machine { cpus: &cpus, gpus };

        let mut nodes = self.root.detached_child(c"nodes")?;
        for (index, cpu) in cpus.iter().enumerate() {
            machine.describe_cpu(numbered(&mut nodes, index)?, index, cpu)?;
        }
        for (index, gpu) in machine.gpu_nodes() {
            machine.describe_gpu(numbered(&mut nodes, index)?, index, gpu)?;
        }
        self.nodes = Some(nodes);
        GENERATION.add(1, Relaxed);
        Ok(())
    }
}

pub(super) fn numbered(parent: &mut Directory, number: usize) -> Result<&mut Directory> {
    parent.child(&CString::try_from_fmt(fmt!("{}", number))?)
}

const ALL_SDMA_ENGINES: u32 = (1 << chip::SDMA_ENGINES) - 1;

/// A way to another node: its number, the kind of the link, and the hops.
struct Link(usize, u32, u32);

/// Fills directory `name` with the `links` of node `from`, and counts them.
fn describe_links(
    node: &mut Directory,
    name: &CStr,
    from: usize,
    links: impl Iterator<Item = Link>,
) -> Result<usize> {
    let directory = node.child(name)?;
    let mut count = 0;
    for Link(to, kind, hops) in links {
        properties!(numbered(directory, count)?, {
            type: kind,
            version_major: 0,
            version_minor: 0,
            node_from: from,
            node_to: to,
            weight: hops * HOP_WEIGHT,
            min_latency: 0,
            max_latency: 0,
            min_bandwidth: 0,
            max_bandwidth: 0,
            recommended_transfer_size: 0,
            recommended_sdma_engine_id_mask: flag_if(kind == LINK_PCIE, ALL_SDMA_ENGINES),
            flags: LINK_ENABLED,
        })?;
        count += 1;
    }
    Ok(count)
}

fn describe_bank(node: &mut Directory, heap: u32, size: u64, width: u32, clock: u32) -> Result {
    properties!(numbered(node.child(c"mem_banks")?, 0)?, {
        heap_type: heap,
        size_in_bytes: size,
        flags: 0,
        width: width,
        mem_clk_max: clock,
    })
}

/// Describes a first-level cache for each compute unit and the second level, and counts them.
fn describe_caches(node: &mut Directory, chip: &Chip, first_simd: u32, units: u32) -> Result<u32> {
    let caches = node.child(c"caches")?;
    let first_level = (0..units).map(|unit| (1, chip.cache_kib[0], 64, unit..unit + 1));
    let all = first_level.chain([(2, chip.cache_kib[1], 128, 0..units)]);
    for (index, (level, kib, line, units)) in all.enumerate() {
        numbered(caches, index)?.file(c"properties", move |file| {
            writeln!(file, "processor_id_low {}", first_simd + units.start)?;
            writeln!(file, "level {level}\nsize {kib}\ncache_line_size {line}")?;
            writeln!(file, "cache_lines_per_tag 0\nassociation 0\nlatency 0")?;
            write!(file, "type {CACHE_OF_DATA_IN_A_CU}\nsibling_map 1")?;
            (1..units.len()).try_for_each(|_| file.write_str(",1"))?;
            Ok(writeln!(file)?)
        })?;
    }
    Ok(units + 1)
}

struct Machine<'a> {
    cpus: &'a [numa::Node],
    gpus: &'a [Arc<Gpu>],
}

impl Machine<'_> {
    fn gpu_nodes(&self) -> impl Iterator<Item = (usize, &Arc<Gpu>)> {
        (self.cpus.len()..).zip(self.gpus)
    }

    /// The node of the CPUs that `gpu` is attached to.
    fn home(&self, gpu: &Gpu) -> usize {
        let id = numa::node_of(gpu.hardware.device());
        self.cpus.iter().position(|cpu| cpu.id == id).unwrap_or(0)
    }

    fn describe_cpu(&self, node: &mut Directory, index: usize, cpu: &numa::Node) -> Result {
        let other_cpus = (0..self.cpus.len()).filter(|&to| to != index);
        let gpus = |near| {
            self.gpu_nodes()
                .filter(move |(_, gpu)| (self.home(gpu) == index) == near)
        };
        let direct = (other_cpus.map(|to| Link(to, LINK_QPI, 1)))
            .chain(gpus(true).map(|(to, _)| Link(to, LINK_PCIE, 1)));
        let indirect = gpus(false).map(|(to, _)| Link(to, LINK_PCIE, 2));
        let io_links = describe_links(node, c"io_links", index, direct)?;
        let p2p_links = describe_links(node, c"p2p_links", index, indirect)?;
        describe_bank(node, HEAP_SYSTEM, cpu.memory_size, 64, 0)?;
        // Clients read the CPUs' caches from the CPUs' own files.
        node.child(c"caches")?;

        node.file(c"gpu_id", |file| Ok(file.write_str("0\n")?))?;
        node.file(c"name", |file| Ok(file.write_str("\n")?))?;
        properties!(node, {
            cpu_cores_count: cpu.cpus,
            simd_count: 0,
            mem_banks_count: 1,
            caches_count: 0,
            io_links_count: io_links,
            p2p_links_count: p2p_links,
            cpu_core_id_base: cpu.first_apic_id,
            simd_id_base: 0,
            gfx_target_version: 0,
            vendor_id: 0,
            device_id: 0,
            drm_render_minor: 0,
            max_engine_clk_ccompute: numa::cpu_mhz(),
        })
    }

    fn describe_gpu(&self, node: &mut Directory, index: usize, gpu: &Arc<Gpu>) -> Result {
        let home = self.home(gpu);
        let direct = [Link(home, LINK_PCIE, 1)];
        let peers = self.gpu_nodes().filter(|(_, peer)| peer.vram_is_public);
        let indirect = ((0..self.cpus.len()).chain(peers.map(|(to, _)| to)))
            .filter(|&to| to != home && to != index)
            .map(|to| Link(to, LINK_PCIE, 2));
        let io_links = describe_links(node, c"io_links", index, direct.into_iter())?;
        let p2p_links = describe_links(node, c"p2p_links", index, indirect)?;

        let heap = if gpu.vram_is_public {
            HEAP_VRAM_PUBLIC
        } else {
            HEAP_VRAM_PRIVATE
        };
        let chip = gpu.hardware.chip;
        let (width, clock) = (chip.memory_bus_bits, chip.memory_clock_mhz);
        describe_bank(node, heap, gpu.hardware.vram_size, width, clock)?;
        let first_simd = 1 << 31 | u32::try_from(index)? << 12;
        let shape = &gpu.hardware.shape;
        let caches = describe_caches(node, chip, first_simd, shape.compute_units())?;

        // Clients leave out a node whose ID they may not read.
        let owner = gpu.clone();
        node.file(c"gpu_id", move |file| {
            owner.check_access()?;
            Ok(writeln!(file, "{}", owner.id)?)
        })?;
        node.file(c"name", move |file| Ok(writeln!(file, "{}", chip.name)?))?;
        let function = &gpu.hardware.function;
        properties!(node, for gpu {
            cpu_cores_count: 0,
            simd_count: shape.compute_units() * chip::SIMDS_PER_CU,
            mem_banks_count: 1,
            caches_count: caches,
            io_links_count: io_links,
            p2p_links_count: p2p_links,
            cpu_core_id_base: 0,
            simd_id_base: first_simd,
            max_waves_per_simd: chip.waves_per_simd,
            lds_size_in_kb: chip::LDS_KIB,
            gds_size_in_kb: 0,
            num_gws: chip::GWS_RESOURCES,
            wave_front_size: chip::WAVE_SIZE,
            array_count: shape.engines() * shape.xccs(),
            simd_arrays_per_engine: 1,
            cu_per_simd_array: shape.units_per_engine(),
            simd_per_cu: chip::SIMDS_PER_CU,
            max_slots_scratch_cu: chip::SCRATCH_SLOTS_PER_CU,
            gfx_target_version: chip.gfx_target_version,
            vendor_id: AMD_VENDOR_ID,
            device_id: chip.device_id,
            location_id: function.device().dev_id(),
            domain: function.domain(),
            drm_render_minor: gpu.render_minor(),
            hive_id: 0,
            num_sdma_engines: chip::SDMA_ENGINES,
            num_sdma_xgmi_engines: 0,
            num_sdma_queues_per_engine: chip::SDMA_SLOTS,
            num_cp_queues: chip::COMPUTE_SLOTS,
            cwsr_size: shape.save_area_size(),
            ctl_stack_size: shape.control_stack_size(),
            max_engine_clk_fcompute: chip.engine_clock_mhz,
            local_mem_size: 0,
            fw_version: chip.mec_firmware_version,
            capability: capability(chip),
            capability2: 0,
            debug_prop: debug_properties(chip),
            sdma_fw_version: chip::SDMA_FIRMWARE_VERSION,
            unique_id: 0,
            num_xcc: shape.xccs(),
            max_engine_clk_ccompute: numa::cpu_mhz(),
        })
    }
}
