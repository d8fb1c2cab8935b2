#include "go_asm.h"
#include "textflag.h"

#define SYS_read 0
#define SYS_write 1
#define SYS_exit_group 231

// This is the prober's whole program. It is copied into an executable file and never
// called here, so it refers to no symbols.
TEXT loop<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $const_frameAddress, BX
	XORL AX, AX

reply:
	// The sixth argument may still be the marker, which the loop's own calls must not have.
	XORL R9, R9
	MOVQ AX, frame_Number(BX)
	MOVL $1, DI
	MOVQ BX, SI
	MOVL $8, DX
	MOVL $SYS_write, AX
	SYSCALL

	XORL DI, DI
	MOVL $const_frameCapacity, DX
	MOVL $SYS_read, AX
	SYSCALL
	CMPQ AX, $frame__size
	JLT  exit

	MOVQ frame_Number(BX), AX
	MOVQ (frame_Args+0)(BX), DI
	MOVQ (frame_Args+8)(BX), SI
	MOVQ (frame_Args+16)(BX), DX
	MOVQ (frame_Args+24)(BX), R10
	MOVQ (frame_Args+32)(BX), R8
	MOVQ (frame_Args+40)(BX), R9
	SYSCALL
	CMPQ AX, frame_ExitOn(BX)
	JNE  reply

exit:
	XORL DI, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	JMP  exit

// func code() *[codeSize]byte
TEXT ·code(SB), NOSPLIT, $0-8
	LEAQ loop<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
