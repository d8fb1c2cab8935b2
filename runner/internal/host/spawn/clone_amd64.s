#include "textflag.h"

#define SYS_exit_group 231

// func cloneAndRun(number, first, second uintptr, calls *call, count uintptr) int
//
// The child runs on the parent's stack while the parent sleeps, so it keeps to
// registers and never returns.
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ first+8(FP), DI
	MOVQ second+16(FP), SI
	MOVQ calls+24(FP), R12
	MOVQ count+32(FP), R13
	MOVQ number+0(FP), AX
	SYSCALL
	TESTQ AX, AX
	JEQ   next
	MOVQ  AX, ret+40(FP)
	RET

next:
	MOVQ 0(R12), AX
	MOVQ 8(R12), DI
	MOVQ 16(R12), SI
	MOVQ 24(R12), DX
	MOVQ 32(R12), R10
	MOVQ 40(R12), R8
	MOVQ 48(R12), R9
	SYSCALL
	MOVQ AX, 56(R12)
	CMPQ AX, $-4095
	JCC  fail
	ADDQ $64, R12
	DECQ R13
	JNE  next

fail:
	MOVQ $125, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL

	// A filter may refuse even exit_group.
	INT $3
	JMP fail
