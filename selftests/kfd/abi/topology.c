// SPDX-License-Identifier: GPL-2.0
/* The topology tree in sysfs, as ROCm reads it. */
#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "kt_harness.h"

#define CPU_NODE 0
#define DRM_MAJOR 226
#define CAPABILITY_DOORBELL_TYPE 0x3000
#define CAPABILITY_64_BIT_DOORBELLS 0x2000
#define HEAP_PUBLIC 1
#define HEAP_PRIVATE 2
#define CACHE_TYPE_INSTRUCTION 2
#define CACHE_TYPE_GPU 8

static const char *const lists[] = { "mem_banks", "caches", "io_links", "p2p_links" };

static uint64_t item_property(unsigned int node, const char *list, unsigned int item,
			      const char *name)
{
	char text[KT_PAGE];
	uint64_t value;

	KT_MUST(kt_read_file(text, sizeof(text), KT_TOPOLOGY "/nodes/%u/%s/%u/properties", node,
			     list, item));
	KT_MUST(kt_find_value(text, name, &value));
	return value;
}

/* CPUs come first, one node for each NUMA node. */
static unsigned int cpu_nodes(void)
{
	return kt_gpu_node(0);
}

static size_t count_paths(const char *pattern)
{
	glob_t paths;

	return glob(pattern, 0, NULL, &paths) ? 0 : paths.gl_pathc;
}

TEST(device_file)
{
	char text[32], expected[32];
	struct stat status;

	ASSERT_EQ(0, stat("/dev/kfd", &status));
	EXPECT_TRUE(S_ISCHR(status.st_mode));
	snprintf(expected, sizeof(expected), "%u:0\n", major(status.st_rdev));
	EXPECT_RESULT("class", 0, kt_read_file(text, sizeof(text), "/sys/class/kfd/kfd/dev"));
	EXPECT_STREQ(expected, text);
}

TEST(module_state_for_rocminfo)
{
	char text[32];

	EXPECT_RESULT("read", 0, kt_read_file(text, sizeof(text), "/sys/module/amdgpu/initstate"));
	EXPECT_STREQ("live\n", text);
}

TEST(module_says_that_waves_are_saved)
{
	char text[32];

	EXPECT_RESULT("read", 0,
		      kt_read_file(text, sizeof(text),
				   "/sys/module/amdgpu/parameters/cwsr_enable"));
	EXPECT_STREQ("1\n", text);
}

TEST(system_files)
{
	char text[KT_PAGE], again[KT_PAGE];
	uint64_t value;

	EXPECT_RESULT("properties", 0,
		      kt_read_file(text, sizeof(text), KT_TOPOLOGY "/system_properties"));
	EXPECT_RESULT("platform_oem", 0, kt_find_value(text, "platform_oem", &value));
	EXPECT_RESULT("generation", 0,
		      kt_read_file(text, sizeof(text), KT_TOPOLOGY "/generation_id"));
	kt_gpu(0);
	kt_read_file(again, sizeof(again), KT_TOPOLOGY "/generation_id");
	EXPECT_STREQ(text, again);
	EXPECT_EQ(cpu_nodes(), count_paths("/sys/devices/system/node/node*"));
	EXPECT_EQ(cpu_nodes() + kt_gpu_count(), count_paths(KT_TOPOLOGY "/nodes/*"));
}

/* ROCm stops reading a file at the first line that is not a name and a number. */
TEST(every_line_parses)
{
	char text[KT_PAGE];
	glob_t files;

	ASSERT_EQ(0, glob(KT_TOPOLOGY "/nodes/*/{,*/*/}properties", GLOB_BRACE, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		ASSERT_EQ(0, kt_read_file(text, sizeof(text), "%s", files.gl_pathv[i]));
		EXPECT_EQ(kt_lines_matching(text, "."),
			  kt_lines_matching(text, "^[a-z0-9_]+ [0-9]+(,[0-9]+)*$"))
			TH_LOG("in %s", files.gl_pathv[i]);
	}
}

TEST(counts_match_directories)
{
	char name[32], pattern[128];

	for (unsigned int node = 0; node < cpu_nodes() + kt_gpu_count(); node++) {
		for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
			snprintf(name, sizeof(name), "%s_count", lists[i]);
			snprintf(pattern, sizeof(pattern), KT_TOPOLOGY "/nodes/%u/%s/*/properties",
				 node, lists[i]);
			EXPECT_EQ(kt_node_property(node, name), count_paths(pattern))
				TH_LOG("in %s", pattern);
		}
	}
}

TEST(cpu_node)
{
	uint64_t cores = 0;

	for (unsigned int node = 0; node < cpu_nodes(); node++)
		cores += kt_node_property(node, "cpu_cores_count");
	EXPECT_EQ(sysconf(_SC_NPROCESSORS_ONLN), cores);
	EXPECT_VALUE("gpu_id", 0, kt_node_gpu_id(CPU_NODE));
	EXPECT_VALUE("simd_count", 0, kt_node_property(CPU_NODE, "simd_count"));
	EXPECT_VALUE("heap_type", 0, item_property(CPU_NODE, "mem_banks", 0, "heap_type"));
	EXPECT_GT(item_property(CPU_NODE, "mem_banks", 0, "size_in_bytes"), 0);
}

TEST(gpu_node)
{
	const struct kt_chip *chip = kt_chip(kt_gpu_node(0));
	const struct {
		const char *name;
		uint64_t value;
	} fixed[] = {
		{ "cpu_cores_count", 0 }, { "vendor_id", 0x1002 }, { "device_id", chip->device_id },
		{ "simd_per_cu", 4 }, { "max_waves_per_simd", chip->waves_per_simd },
		{ "wave_front_size", 64 }, { "lds_size_in_kb", 64 }, { "mem_banks_count", 1 },
		{ "max_slots_scratch_cu", 32 }, { "num_sdma_engines", 2 },
	};
	static const char *const compared[] = {
		"simd_count", "array_count", "simd_arrays_per_engine", "cu_per_simd_array",
		"cwsr_size", "ctl_stack_size", "gds_size_in_kb", "num_gws",
		"num_sdma_xgmi_engines", "num_sdma_queues_per_engine", "capability", "hive_id",
		"location_id", "domain", "num_xcc",
	};
	unsigned int node = kt_gpu_node(0);
	char kept[16];

	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		EXPECT_VALUE(fixed[i].name, fixed[i].value, kt_node_property(node, fixed[i].name));
	for (size_t i = 0; i < ARRAY_SIZE(compared); i++)
		OBSERVE(compared[i], kt_node_property(node, compared[i]));
	/* amdgpu keeps these from amdkfd, for submissions. */
	kt_read_file(kept, sizeof(kept), "/sys/module/amdgpu/parameters/num_kcq");
	OBSERVE("num_cp_queues", kt_node_property(node, "num_cp_queues") + atoi(kept));
	EXPECT_LE(kt_node_gpu_id(node), UINT16_MAX);
	EXPECT_EQ(CAPABILITY_64_BIT_DOORBELLS,
		  kt_node_property(node, "capability") & CAPABILITY_DOORBELL_TYPE);
}

/* Clients that program registers themselves read their places here. */
TEST(ip_discovery)
{
	unsigned int node = kt_gpu_node(0), xccs = kt_node_property(node, "num_xcc");
	char die[128], pattern[160], text[KT_PAGE], expected[32];

	snprintf(die, sizeof(die), "/sys/class/drm/renderD%lu/device/ip_discovery/die/0",
		 kt_node_property(node, "drm_render_minor"));
	if (!kt_chip(node)->has_discovery_table)
		SKIP(return, "this chip has no discovery table");
	snprintf(pattern, sizeof(pattern), "%s/11/*", die);
	EXPECT_VALUE("gc_instances", xccs, count_paths(pattern));
	for (unsigned int xcc = 0; xcc < xccs; xcc++) {
		ASSERT_EQ(0, kt_read_file(text, sizeof(text), "%s/11/%u/base_addr", die, xcc));
		snprintf(expected, sizeof(expected), "0x000%u2000\n0x000%uA000\n", xcc & 1, xcc & 1);
		EXPECT_STREQ(expected, text);
	}
	for (const char *const *file = (const char *[]){ "num_ips", "11/0/major", "11/0/minor",
		"11/0/revision", "42/1/num_instance", "42/1/hw_id", "108/0/num_base_addresses",
		"108/0/harvest", NULL }; *file; file++) {
		ASSERT_EQ(0, kt_read_file(text, sizeof(text), "%s/%s", die, *file));
		OBSERVE(*file, strtoul(text, NULL, 0));
	}
}

TEST(render_minor_is_real)
{
	unsigned int node = kt_gpu_node(0);
	struct stat status;

	ASSERT_EQ(0, fstat(kt_open_render_node(node), &status));
	EXPECT_EQ(makedev(DRM_MAJOR, kt_node_property(node, "drm_render_minor")), status.st_rdev);
}

TEST(vram_bank)
{
	uint64_t size = item_property(kt_gpu_node(0), "mem_banks", 0, "size_in_bytes");

	OBSERVE("size", size);
	EXPECT_LE(kt_available_memory(kt_gpu(0)), size);
	/* Under INTx the CPU reaches VRAM so slowly that rkfd steers ROCm away from it. */
	EXPECT_VALUE("heap_type", kt_interrupts().msi ? HEAP_PUBLIC : HEAP_PRIVATE,
		     item_property(kt_gpu_node(0), "mem_banks", 0, "heap_type"));
}

TEST(has_a_data_cache)
{
	unsigned int node = kt_gpu_node(0), found = 0;

	for (unsigned int i = 0; i < kt_node_property(node, "caches_count"); i++)
		found += (item_property(node, "caches", i, "type") &
			  (CACHE_TYPE_GPU | CACHE_TYPE_INSTRUCTION)) == CACHE_TYPE_GPU;
	EXPECT_GT(found, 0);
}

TEST(links_go_both_ways)
{
	unsigned int node = kt_gpu_node(0), down = 0;

	for (unsigned int i = 0; i < kt_node_property(CPU_NODE, "io_links_count"); i++) {
		EXPECT_EQ(CPU_NODE, item_property(CPU_NODE, "io_links", i, "node_from"));
		down += item_property(CPU_NODE, "io_links", i, "node_to") == node;
	}
	EXPECT_VALUE("down", 1, down);
	EXPECT_VALUE("up_from", node, item_property(node, "io_links", 0, "node_from"));
	EXPECT_VALUE("up_to", CPU_NODE, item_property(node, "io_links", 0, "node_to"));
	EXPECT_VALUE("type", 2, item_property(node, "io_links", 0, "type"));
	EXPECT_VALUE("weight", 20, item_property(node, "io_links", 0, "weight"));
	OBSERVE("flags", item_property(node, "io_links", 0, "flags"));
}

TEST_HARNESS_MAIN
