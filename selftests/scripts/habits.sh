# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What works without being asked for, and the hints when something does not.
# shellcheck disable=SC2016 # Quoted scripts are for the guest or the root to expand.

# Sets rkfd and bare_vm, and goes to a new directory that the root does not see anyway.
go_to_a_project() {
	rkfd=$PWD/scripts/rkfd bare_vm=("$PWD/scripts/vm" --driver none --gpus 0 --timeout 600)
	project=$(mktemp -d /var/tmp/rkfd.XXXXXX)
	trap 'rm -r "$project"' EXIT
	cd "$project" || return
}

test_a_hip_program_needs_no_flag() {
	go_to_a_project
	cp "$OLDPWD/examples/cmake/scale.hip" app.hip
	exits 0 "$rkfd" env -- hipcc app.hip -o app
	exits 0 "$rkfd" vm --timeout 600 -- sh -c './app && cp app copy'
	says 'values are right'
	cmp app copy
}

test_the_home_directory_is_not_shared_unasked() {
	local cache
	cache=$(scripts/env -- printenv RKFD_CACHE)
	go_to_a_project
	mkdir -m 700 home home/work
	touch home/secret
	export RKFD_CACHE=$cache HOME=$project/home
	for directory in . home; do
		exits 1 env -C "$directory" "${bare_vm[@]}" -- cat "$HOME/secret"
		says 'is not shared, as it holds all of your home'
		exits 1 env -C "$directory" "$rkfd" env -- cat "$HOME/secret"
		says 'add --share .'
	done
	exits 0 env -C home/work "${bare_vm[@]}" -- sh -c 'touch made; test ! -e ../secret'
	[[ -e home/work/made ]]
	exits 0 env -C home "${bare_vm[@]}" --share . -- cat secret
	exits 0 env -C / "${bare_vm[@]}" -- test ! -e "$project"
	exits 0 env -C /usr/share "${bare_vm[@]}" -- test -e /usr/share/doc/hipcc
}

test_the_checkout_stays_read_only_within_the_working_directory() {
	local checkout=$PWD
	exits 0 env -C .. "$checkout/scripts/vm" --driver none --gpus 0 --timeout 600 -- sh -ec '
		test -e "$0/Kbuild"
		test ! -w "$0"
		cd /
		umount "$0"
		if touch -c "$0/Kbuild" && test -e "$0/Kbuild"; then exit 1; fi' "$checkout"
}

test_what_the_guest_writes_is_the_users() {
	go_to_a_project
	chmod 777 .
	exits 0 "${bare_vm[@]}" -- sh -ec '
		test "$(stat -c %u .)" = 0
		touch by-root
		runuser -u user -- sh -c "echo >by-user; mkdir made-by-user; ln -s by-user link"
		chown user by-root || true'
	[[ $(stat -c %u:%g by-root by-user made-by-user link | uniq) == $(id -u):$(id -g) ]]
}

test_a_missing_program_gets_a_hint() {
	local unshared
	unshared=$(mktemp -d /var/tmp/rkfd.XXXXXX)
	# shellcheck disable=SC2064 # The name is local.
	trap "rm -r '$unshared'" EXIT
	install /bin/true "$unshared/program"
	exits 127 scripts/env -- absent
	says 'absent: not found'
	says 'rkfd env --install'
	exits 127 scripts/vm --driver none --gpus 0 --timeout 600 -- sh -c absent
	says 'rkfd env --install'
	exits 127 scripts/vm --driver none --gpus 0 --timeout 600 -- "$unshared/program"
	says 'not in a shared directory'
}

test_variables_reach_the_command() {
	local command line
	go_to_a_project
	export HSA_A=1 HIP_B='a b' AMD_C=$project/new.log ROCR_D=/usr/lib GPU_E=0,1 MINE=kept CC=mine
	export HSA_TOOLS_LIB=/opt/absent/lib.so OTHER=1
	for command in env 'vm --driver none --gpus 0 --timeout 600'; do
		# shellcheck disable=SC2086 # A list of words.
		exits 0 "$rkfd" $command --env MINE --env CC --env 'NEW=$a=b' --env UNSET -- env
		for line in HSA_A=1 'HIP_B=a b' "AMD_C=$AMD_C" ROCR_D=/usr/lib GPU_E=0,1 MINE=kept CC=mine 'NEW=$a=b'; do
			grep -qxF "$line" "$tmp/out"
		done
		if grep -E '^(HSA_TOOLS_LIB|UNSET)=' "$tmp/out"; then false; fi
	done
	if grep ^OTHER= "$tmp/out"; then false; fi
	exits 1 "${bare_vm[@]}" -- false
	says 'HSA_TOOLS_LIB was not passed on'
}

test_the_network_is_off_unless_asked_for() {
	local server port
	echo served >"$tmp/page"
	scripts/env -- python3 -um http.server --bind 127.0.0.1 --directory "$tmp" 0 >"$tmp/server" 2>&1 &
	server=$!
	# shellcheck disable=SC2064 # The name is local.
	trap "kill $server" EXIT
	eventually grep -q ' port ' "$tmp/server"
	port=$(grep -oP ' port \K\d+' "$tmp/server")
	fetch() {
		scripts/vm --driver none --gpus 0 --timeout 600 "$@" -- \
			bash -ec 'exec 3<>"/dev/tcp/10.0.2.2/$0"; printf "GET /page\r\n\r\n" >&3; cat <&3; getent hosts host' "$port"
	}
	exits 0 fetch --network
	says served
	exits 1 fetch
	says 'Network is unreachable'
}

test_an_instruction_that_the_emulator_lacks_is_explained() {
	local status=0
	go_to_a_project
	echo 'int main(void) { __asm__("vpaddd %zmm0, %zmm0, %zmm0"); }' >app.c
	"$rkfd" env -- gcc app.c -o app
	"${bare_vm[@]}" -- sh -c 'grep -o kvm-clock /sys/devices/system/clocksource/*/available*; sh -c ./app' \
		>"$tmp/out" 2>"$tmp/err" || status=$?
	# Under KVM the guest has the host's CPU, so the advice would be wrong.
	if says kvm-clock; then
		if says x86-64-v3; then false; fi
	else
		((status == 132))
		says 'Build with -march=x86-64-v3'
	fi
}
