# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Turns the options of scripts/vm into an initramfs and QEMU's arguments.
# Files go to $run, and arguments to the array qemu.

# Everything that programs use, without the features that are slow to emulate.
readonly emulated_cpu=max,la57=off,smap=off,pku=off,pks=off,mpx=off,erms=off,fsrm=off,fsrs=off,svm=off

# QEMU's option syntax doubles a comma.
escaped() {
	printf %s "${1//,/,,}"
}

# Print the arguments as words for a POSIX shell.
quoted() {
	local word
	for word; do
		printf "'%s' " "${word//\'/\'\\\'\'}"
	done
}

# Without the CPU's help, /dev/kvm may be PVM's, which is made for kernels built for it.
kvm_works() {
	[[ -r /dev/kvm && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo &&
		qemu-system-x86_64 -accel kvm -cpu host -nodefaults -display none -S -monitor stdio \
			<<<quit &>/dev/null
}

add_board() {
	local node
	# On q35 a GPU on the root bus cannot have PCIe atomics, but only q35 has an IOMMU.
	if ((iommu)); then
		qemu+=(-machine q35 -device 'intel-iommu,caching-mode=on,intremap=off')
		kernel_args+=(intel_iommu=on iommu.strict=1)
	else
		qemu+=(-machine pc)
	fi
	if kvm_works; then
		qemu+=(-accel kvm -cpu host)
	else
		qemu+=(-accel 'tcg,thread=multi' -cpu "$emulated_cpu")
		# A busy host makes the emulated clocks disagree, and starves a CPU for seconds.
		kernel_args+=(tsc=reliable no_timer_check nowatchdog rcupdate.rcu_cpu_stall_timeout=120)
	fi
	qemu+=(-smp "$cpus,sockets=$cpus" -m "${memory_mib}M")
	# The models map the guest's memory, so it must be shared.
	for ((node = 0; node < numa_nodes; node++)); do
		qemu+=(-object "memory-backend-memfd,id=ram$node,size=$((memory_mib / numa_nodes))M,share=on")
		qemu+=(-numa "node,memdev=ram$node")
	done
}

add_gpus() {
	local gpu
	for ((gpu = 0; gpu < gpus; gpu++)); do
		qemu+=(-device "{\"driver\":\"vfio-user-pci\",\"id\":\"gpu$gpu\",\"x-msg-timeout\":60000,
			\"socket\":{\"type\":\"unix\",\"path\":\"$run/gpu$gpu\"}}")
	done
}

# Open files and ports do not outlive the reset that a sleep brings. Only PCIe can be spared it.
add_virtio() {
	local device=$1 slot=${#qemu[@]}
	if ((suspendable)); then
		qemu+=(-device "pcie-root-port,id=port$slot,slot=$slot,hotplug=off")
		device+=,bus=port$slot,x-pcie-pm-no-soft-reset=on
	fi
	qemu+=(-device "$device")
}

add_ports() {
	local gpu
	mkfifo "$run"/{stdio,signals,monitor}.{in,out}
	qemu+=(-serial "file:$run/kernel.log" -monitor "pipe:$run/monitor")
	add_virtio virtio-serial-pci,max_ports=8
	qemu+=(-chardev "pipe,id=stdio,path=$run/stdio")
	qemu+=(-device 'virtserialport,chardev=stdio,name=stdio')
	for ((gpu = 0; gpu < gpus; gpu++)); do
		qemu+=(-chardev "socket,id=control$gpu,path=$run/control$gpu")
		qemu+=(-device "virtserialport,chardev=control$gpu,name=vgpu$gpu")
	done
	qemu+=(-chardev "pipe,id=signals,path=$run/signals")
	qemu+=(-device 'virtserialport,chardev=signals,name=signals')
}

# export_directory TAG ro|rw DIR
export_directory() {
	local options=security_model=none,multidevs=remap
	[[ $2 == rw ]] || options+=,readonly=on
	qemu+=(-fsdev "local,id=$1,path=$(escaped "$3"),$options")
	add_virtio "virtio-9p-pci,fsdev=$1,mount_tag=$1"
}

# real_name SHARE: the first of the shares that is the same directory.
real_name() {
	local share
	for share in "${shares[@]}"; do
		[[ ! $share -ef $1 ]] || break
	done
	echo "$share"
}

# The guest's list of mounts has three lines for each: ro, rw or bind, the source and the place.
add_directories() {
	local -A modes=(["$cache"]=ro ["$checkout"]=ro)
	local dir share aliases=() count=0
	for share in "${shares[@]}"; do
		dir=$(real_name "$share")
		[[ $checkout != "$dir"/* ]] || unset 'modes[$checkout]'
		modes[$dir]=rw
		[[ $share == "$dir" ]] || aliases+=(bind "$dir" "$share")
	done
	export_directory root ro "$root"
	# Sorted, so that a directory is mounted before those inside it.
	while IFS= read -r dir; do
		export_directory "dir$count" "${modes[$dir]}" "$dir"
		printf '%s\n' "${modes[$dir]}" "dir$((count++))" "$dir"
	done < <(printf '%s\n' "${!modes[@]}" | sort) >"$run/initramfs/vm/mounts"
	printf '%s\n' "${aliases[@]}" >>"$run/initramfs/vm/mounts"
}

write_environment() {
	local name
	for name in "${!RKFD_@}"; do
		[[ $name == RKFD_IN_ROOT ]] || printf '%s\0' "$name=${!name}"
	done
	# Without RAS, amdgpu hides that the registers have ECC, and ROCm would compile 16-bit loads wrongly.
	# gpu-driver cannot change its caller's environment, so this is set under any driver.
	printf '%s\0' HSA_ENABLE_SRAMECC=1
	printf '%s\0' HOME=/root LANG=C.UTF-8 "TERM=${TERM:-dumb}" \
		"PATH=$checkout/scripts/guest/bin:/run/vm/bin:/usr/local/bin:/usr/sbin:/usr/bin" \
		"RKFD_DRIVER=$driver" "RKFD_PARAMS=${params[*]}" "RKFD_GPUS=$gpus" "RKFD_SWAP=$swap" \
		"RKFD_KERNEL=$kernel_name" "RKFD_DIRECTORY=$PWD" "RKFD_STREAMS=$streams" "RKFD_TERMINAL_SIZE=$terminal_size"
}

add_kernel() {
	local dir=$run/initramfs
	cp "$helpers/init" "$dir"
	if [[ $kernel_name == stock ]]; then
		cp -r "$kernel/boot/modules" "$dir/modules"
		qemu+=(-kernel "$kernel/boot/vmlinux")
	else
		qemu+=(-kernel "$kernel/debug/vmlinux")
	fi
	cp "$helpers/relay" "$checkout"/scripts/guest/{start,amdgpu.params} "$dir/vm"
	ln -s "$kernel/debian/usr/lib/modules" "$dir/vm/modules"
	write_environment >"$dir/vm/environment"
	echo "exec $(quoted "${command[@]}")" >"$dir/vm/command"
	(cd "$dir" && find . | cpio --quiet --create --format newc --owner 0:0) >"$run/initramfs.cpio"

	kernel_args+=(console=ttyS0 quiet hostname=rkfd oops=panic panic=-1 sysrq_always_enabled)
	# Pages keep their old contents, so that a driver that fails to clear one shows it.
	kernel_args+=(init_on_alloc=0)
	# A crash then loses only the last moment of what was written to a share.
	kernel_args+=(sysctl.vm.dirty_{expire,writeback}_centisecs=50)
	# The rest only saves time.
	kernel_args+=(mitigations=off cryptomgr.notests audit=0 lsm=capability i8042.noaux)
	qemu+=(-initrd "$run/initramfs.cpio" -append "${kernel_args[*]}")
}

assemble_machine() {
	local kernel_args=()
	qemu=(qemu-system-x86_64 -nodefaults -display none -no-reboot)
	add_board
	add_gpus
	add_ports
	add_directories
	add_kernel
}
