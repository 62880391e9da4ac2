# SPDX-License-Identifier: GPL-2.0
# Builds AMD's kfdtest, unchanged, in the directory that ./build has filled.
#
# Its own CMake file wants the copy of GoogleTest that Debian's source package leaves out.

LLVM := packages/usr/lib/llvm-17
TESTS := source/tests/kfdtest

CXX := clang++
CPPFLAGS := -I$(TESTS)/include -Isource/include -Ipackages/usr/include -I$(LLVM)/include \
	    $(shell pkgconf --cflags libdrm_amdgpu)
# Its warnings are AMD's to mend. The GoogleTest that it was written for included <iomanip>.
CXXFLAGS := -std=gnu++17 -w -include iomanip
# A process runs one case, and an emulated CPU takes seconds to relocate LLVM's shared library.
LDLIBS := -fuse-ld=lld -no-pie -Wl,--gc-sections -s \
	  $(wildcard $(LLVM)/lib/libLLVM*.a) packages/usr/lib/x86_64-linux-gnu/libgtest.a \
	  -lhsakmt -ldrm -ldrm_amdgpu -l:libnuma.so.1 -l:libtinfo.so.6 -l:libz.so.1 -lzstd

kfdtest: $(patsubst %.cpp,%.o,$(wildcard $(TESTS)/src/*.cpp))
	$(CXX) -o $@ $^ $(LDLIBS)
