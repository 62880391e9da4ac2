// SPDX-License-Identifier: GPL-2.0
/* Loads the built-in code object, which has no relocations, into GPU memory. */
#include <elf.h>
#include <string.h>

#include "kt.h"

__asm__(".pushsection .rodata\n"
	".global kt_code_object, kt_code_object_end\n"
	".balign 8\n"
	"kt_code_object: .incbin \"kernels.hsaco\"\n"
	"kt_code_object_end:\n"
	".popsection");

static const void *at(size_t offset)
{
	return kt_code_object + offset;
}

static char *load(struct kt_gpu *gpu)
{
	const Elf64_Ehdr *header = at(0);
	const Elf64_Phdr *segments = at(header->e_phoff);
	size_t size = 0;
	char *image;

	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			size = segments[i].p_vaddr + segments[i].p_memsz;
	image = kt_buffer(gpu, (size + KT_PAGE - 1) & -KT_PAGE, KT_GTT).cpu;
	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			memcpy(image + segments[i].p_vaddr, at(segments[i].p_offset),
			       segments[i].p_filesz);
	return image;
}

static size_t descriptor_offset(const char *kernel)
{
	const Elf64_Ehdr *header = at(0);
	const Elf64_Shdr *sections = at(header->e_shoff);
	size_t length = strlen(kernel);

	for (int i = 0; i < header->e_shnum; i++) {
		const Elf64_Sym *symbols = at(sections[i].sh_offset);

		if (sections[i].sh_type != SHT_DYNSYM)
			continue;
		for (size_t j = 0; j < sections[i].sh_size / sizeof(*symbols); j++) {
			const char *name = at(sections[sections[i].sh_link].sh_offset +
					      symbols[j].st_name);

			if (!strncmp(name, kernel, length) && !strcmp(name + length, ".kd"))
				return symbols[j].st_value;
		}
	}
	kt_die("kernels.cl has no kernel named %s", kernel);
}

const struct kt_kernel *kt_kernel(struct kt_gpu *gpu, const char *name)
{
	if (!gpu->code)
		gpu->code = load(gpu);
	return (const void *)(gpu->code + descriptor_offset(name));
}
