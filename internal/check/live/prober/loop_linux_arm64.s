#include "go_asm.h"
#include "textflag.h"

#define SYS_read 63
#define SYS_write 64
#define SYS_exit_group 94

// This is the prober's whole program. It is copied into an executable file and never
// called here, so it refers to no symbols.
TEXT loop<>(SB), NOSPLIT|NOFRAME, $0
	MOVD $const_frameAddress, R19
	MOVD ZR, R0

reply:
	// The sixth argument may still be the marker, which the loop's own calls must not have.
	MOVD ZR, R5
	MOVD R0, frame_Number(R19)
	MOVD $1, R0
	MOVD R19, R1
	MOVD $8, R2
	MOVD $SYS_write, R8
	SVC

	MOVD ZR, R0
	MOVD $const_frameCapacity, R2
	MOVD $SYS_read, R8
	SVC
	CMP  $frame__size, R0
	BLT  exit

	MOVD frame_Number(R19), R8
	MOVD (frame_Args+0)(R19), R0
	MOVD (frame_Args+8)(R19), R1
	MOVD (frame_Args+16)(R19), R2
	MOVD (frame_Args+24)(R19), R3
	MOVD (frame_Args+32)(R19), R4
	MOVD (frame_Args+40)(R19), R5
	SVC
	MOVD frame_ExitOn(R19), R1
	CMP  R1, R0
	BNE  reply

exit:
	MOVD ZR, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    exit

// func code() *[codeSize]byte
TEXT ·code(SB), NOSPLIT, $0-8
	MOVD $loop<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
