#include "textflag.h"

#define SYS_exit_group 94

// func cloneAndRun(number, first, second uintptr, calls *call, count uintptr) int
//
// The child runs on the parent's stack while the parent sleeps, so it keeps to
// registers and never returns.
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-48
	MOVD first+8(FP), R0
	MOVD second+16(FP), R1
	MOVD calls+24(FP), R19
	MOVD count+32(FP), R20
	MOVD number+0(FP), R8
	SVC
	CBZ  R0, next
	MOVD R0, ret+40(FP)
	RET

next:
	MOVD 0(R19), R8
	MOVD 8(R19), R0
	MOVD 16(R19), R1
	MOVD 24(R19), R2
	MOVD 32(R19), R3
	MOVD 40(R19), R4
	MOVD 48(R19), R5
	SVC
	MOVD R0, 56(R19)
	CMN  $4095, R0
	BCS  fail
	ADD  $64, R19
	SUB  $1, R20
	CBNZ R20, next

fail:
	MOVD $125, R0
	MOVD $SYS_exit_group, R8
	SVC

	// A filter may refuse even exit_group.
	BRK
	B fail
