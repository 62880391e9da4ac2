// SPDX-License-Identifier: GPL-2.0
/* Loads the built-in code object, which has no relocations, into GPU memory. */
#include <elf.h>
#include <string.h>

#include "kt.h"

static char *load(struct kt_gpu *gpu, const void *code)
{
	const Elf64_Ehdr *header = code;
	const Elf64_Phdr *segments = code + header->e_phoff;
	size_t size = 0;
	char *image;

	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			size = segments[i].p_vaddr + segments[i].p_memsz;
	image = kt_buffer(gpu, (size + KT_PAGE - 1) & -KT_PAGE, KT_GTT).cpu;
	for (int i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD)
			memcpy(image + segments[i].p_vaddr, code + segments[i].p_offset,
			       segments[i].p_filesz);
	return image;
}

static size_t descriptor_offset(const void *code, const char *kernel)
{
	const Elf64_Ehdr *header = code;
	const Elf64_Shdr *sections = code + header->e_shoff;
	size_t length = strlen(kernel);

	for (int i = 0; i < header->e_shnum; i++) {
		const Elf64_Sym *symbols = code + sections[i].sh_offset;

		if (sections[i].sh_type != SHT_DYNSYM)
			continue;
		for (size_t j = 0; j < sections[i].sh_size / sizeof(*symbols); j++) {
			const char *name = code + sections[sections[i].sh_link].sh_offset +
					   symbols[j].st_name;

			if (!strncmp(name, kernel, length) && !strcmp(name + length, ".kd"))
				return symbols[j].st_value;
		}
	}
	kt_die("kernels.cl has no kernel named %s", kernel);
}

const struct kt_kernel *kt_kernel(struct kt_gpu *gpu, const char *name)
{
	if (!gpu->code)
		gpu->code = load(gpu, gpu->chip->code);
	return (const void *)(gpu->code + descriptor_offset(gpu->chip->code, name));
}
