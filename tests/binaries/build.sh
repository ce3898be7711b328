#!/usr/bin/env bash
# Rebuilds the test binaries from sources/, and records what independent tools see in them.
#
#   CUDA13=DIR CUDA12=DIR tests/binaries/build.sh
#
# CUDA13/bin needs nvcc and cuobjdump 13.5 (pip: nvidia-cuda-nvcc, nvidia-cuda-cccl and
# nvidia-cuda-cuobjdump), and CUDA12/bin ptxas and fatbinary 12.9 (conda-forge: cuda-nvcc-tools).
# PATH needs gcc, and Debian's clang-22, clang-tools-22, lld-22, llvm-22 and squashfs-tools.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "$here"/sources/* "$work"
cd "$work"
mkdir out

nvcc() { "$CUDA13/bin/nvcc" -Xcompiler -fPIC "$@"; }
link() { gcc -shared -s -Wl,-z,max-page-size=4096,-z,noseparate-code "$@"; }
code() { for number in "$@"; do echo "-gencode=arch=compute_$number,code=sm_$number"; done; }
usual=$(code 75 80 86; echo -gencode=arch=compute_86,code=compute_86)

nvcc -c scale.cu -o scale.o $usual
nvcc -c shift.cu -o shift.o $usual
nvcc -c shift.cu -Dshift=special -o special.o $(code 90a)
link scale.o shift.o special.o -o out/mixed.so
nvcc -c scale.cu -o suffixes.o '-gencode=arch=compute_90a,code=[sm_90a,compute_90a]' \
  '-gencode=arch=compute_100f,code=[sm_100f,compute_100f]'
link suffixes.o -o out/suffixes.so
nvcc -c scale.cu -o hopper.o $(code 90)
nvcc -dlink hopper.o -o stub.o # what `nvcc -shared` adds: a blank cubin for its default target
link hopper.o stub.o -o out/linked-by-nvcc.so
nvcc -dc -arch=sm_80 scale.cu -o relocatable.o
nvcc -dlink -arch=sm_80 relocatable.o -o linked.o
link relocatable.o linked.o -o out/relocatable.so
nvcc -dc scale.cu -gencode=arch=compute_90,code=lto_90 -o out/lto.o
nvcc -c -arch=sm_80 -Xfatbin -compress-all --compress-mode=speed scale.cu -o out/lz4.o
ar rcD out/static.a scale.o special.o
nvcc -fatbin --concat scale.cu $usual -o out/concatenated.fatbin
nvcc -fatbin scale.cu $usual -o out/plain.fatbin
nvcc -ptx -arch=compute_90a scale.cu -o out/compute_90a.ptx
for arch in sm_90 sm_90a sm_100f; do nvcc -cubin -arch=$arch scale.cu -o out/$arch.13.cubin; done
for arch in sm_60 sm_90a sm_100a; do
  printf '.version 8.8\n.target %s\n.address_size 64\n.visible .entry nothing() { ret; }\n' $arch >old.ptx
  "$CUDA12/bin/ptxas" -arch $arch old.ptx -o out/$arch.12.cubin
done
"$CUDA12/bin/fatbinary" -64 --create out/cuda12.fatbin --image3=kind=elf,sm=60,file=out/sm_60.12.cubin

nvcc -fatbin guarded.cu $(code 75 80) -o out/guarded.fatbin
nvcc -fatbin guarded.cu $(code 75 80) -Xfatbin -compress-all --compress-mode=speed -o out/guarded-lz4.fatbin

mkdir out/named
nvcc -cubin -arch=sm_75 guarded.cu -o out/named/blank.cubin
names=(own anonymous attention attention3 quantized collective)
for name in "${names[@]}"; do nvcc -cubin -arch=sm_80 -D$name named.cu -o out/named/$name.cubin; done
for mode in none speed size; do # speed is LZ4, and size is zstd
  for name in "${names[@]}"; do
    nvcc -c -D$name named.cu -o $name.o $(code 80) -Xfatbin -compress-all --compress-mode=$mode
  done
  link "${names[@]/%/.o}" -o out/named/$mode.so
done
# PTX for sm_90a in an entry whose header says 90, as some build systems write it.
sed 's/sm_100a/sm_80/' old.ptx >ampere.ptx
"$CUDA12/bin/ptxas" -arch sm_80 ampere.ptx -o ampere.cubin
sed 's/sm_100a/sm_90a/' old.ptx >hopper.ptx
"$CUDA12/bin/fatbinary" -64 --create out/named/mislabelled.fatbin \
  --image3=kind=elf,sm=80,file=ampere.cubin --image3=kind=ptx,sm=90,file=hopper.ptx
echo 'int cudaFree(void *pointer) { return 0; }' | link -x c - -Wl,-soname,libcudart.so.12 -o cudart.so
link scale.o -Wl,--no-as-needed cudart.so -lm -o out/named/links.so
link -fPIC -Dcompiler compiles.c -Wl,-soname,libnvrtc.so.12 -o nvrtc.so
link -fPIC compiles.c nvrtc.so -o out/named/compiles.so
echo 'int rocblas_sgemm(void) { return 0; }' | link -x c - -Wl,-soname,librocblas.so.5 -o rocblas.so
echo 'int answer(void) { return 42; }' | link -x c - -x none -Wl,--no-as-needed rocblas.so -o out/named/multiplies.so
clang-22 --target=x86_64-pc-windows-msvc -c kpack.s -o kpack.obj
lld-link-22 /dll /noentry /opt:noref /timestamp:0 kpack.obj /out:out/named/kpack.dll
printf 'LIBRARY cudart64_12.dll\nEXPORTS\ncudaFree\n' >cudart.def
llvm-dlltool-22 -m i386:x86-64 -d cudart.def -l cudart.lib
printf '.data\n.quad cudaFree\n.section .nv_fatb,"dr"\n.p2align 3\n.incbin "out/plain.fatbin"\n' >links.s
clang-22 --target=x86_64-pc-windows-msvc -c links.s -o links.obj
lld-link-22 /dll /noentry /opt:noref /timestamp:0 links.obj cudart.lib /out:out/named/links.dll
rm out/named/links.lib

printf '.section .nv_fatb,"dr"\n.p2align 3\n.incbin "out/plain.fatbin"\n' >windows.s
clang-22 --target=x86_64-pc-windows-msvc -c windows.s -o windows.obj
lld-link-22 /dll /noentry /opt:noref /timestamp:0 windows.obj /out:out/windows.dll
printf '.section .rodata\n.p2align 3\n.incbin "out/plain.fatbin"\n.section .note.GNU-stack\n' >embedded.s
link embedded.s -o out/embedded.so
echo 'int answer(void) { return 42; }' | link -x c - -o out/host.so

hip() { clang++-22 -x hip -nogpulib -nogpuinc -O1 -fPIC scale.hip "$@"; }
gfx=(--offload-arch=gfx90a:xnack+ --offload-arch=gfx11-generic)
hip -c "${gfx[@]}" -o hip.o && link hip.o -o out/hip.so
for version in 2 3; do
  COMPRESSED_BUNDLE_FORMAT_VERSION=$version hip -c --offload-compress "${gfx[@]}" -o hip.o
  link hip.o -o out/hip-v$version.so
done
hip --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx942:sramecc+:xnack- -o out/gfx942.hsaco

# nvlink notes where the toolkit is. Blank that out, at the same length.
LC_ALL=C sed -i "s|$CUDA13|${CUDA13//?/x}|g" out/relocatable.so out/linked-by-nvcc.so
# Not compressed, so that a fuzzer's changes reach the tables.
mkdir -p root/app && cp out/plain.fatbin root/app
mksquashfs root out/root.squashfs -quiet -noI -noD -noF -no-xattrs -nopad -all-root -all-time 0 -mkfs-time 0
cp -r out/* "$here"
cd "$here"
chmod -x ./*.so ./*.dll ./*.hsaco named/*.so named/*.dll
for file in mixed.so suffixes.so relocatable.so lz4.o static.a {concatenated,plain,cuda12}.fatbin; do
  "$CUDA13/bin/cuobjdump" -all $file | sed "s|$here/||" >$file.cuobjdump.txt
done
for file in named/{none,speed,size}.so; do
  "$CUDA13/bin/cuobjdump" -symbols $file | awk '/^FUNC/ { print $NF }' | c++filt >$file.kernels.txt
done
for file in hip.so hip-v2.so hip-v3.so; do llvm-readobj-22 --offloading $file >$file.readobj.txt; done
