# What a DLL keeps when its AMD code moves to kpack archives: two records, and a MessagePack map.
.section .hipFatB,"dr"
.ascii "HIPK"; .long 1, 0, 0, 0, 0
.ascii "HIPK"; .long 1, 0, 0, 1, 0
.section .kpackrf,"dr"
.ascii "\202\262kpack_search_paths\221\261k_@GFXARCH@.kpack\253kernel_name\245k.dll"
