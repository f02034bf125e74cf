// Command lanes generates the AVX2 interpreter of package expr.
//
// The interpreter is threaded code. Its accumulator, Y0 to Y7, holds one value
// for each of 32 lanes. An instruction is a 32-bit kernel number followed by the
// byte offset of each operand that is not the accumulator. A kernel leaves its
// result in the accumulator and jumps straight to the next kernel.
package main

import (
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var tablePath = flag.String("table", "", "Go file for the kernel numbers")

// Registers keep these roles from one kernel to the next.
var (
	words, memory, constants, kernels = reg.RSI, reg.RDI, reg.R8, reg.R9
	callerMode                        = reg.R10L
	addresses                         = []reg.GPPhysical{reg.RBX, reg.RCX, reg.RDX}
	accumulator                       = []reg.VecPhysical{reg.Y0, reg.Y1, reg.Y2, reg.Y3, reg.Y4, reg.Y5, reg.Y6, reg.Y7}
	broadcasts                        = []reg.VecPhysical{reg.Y8, reg.Y9, reg.Y10}
	temporary, spare                  = reg.Y11, reg.Y12
)

// Addressing a lane from its middle lets every displacement fit in a byte.
const middle = 128

// symbols lists the kernels by number.
var symbols []string

func main() {
	flag.Parse()
	build.ConstraintExpr("!purego")
	enter()
	leave()
	store()
	var table strings.Builder
	for _, o := range operations {
		for _, kinds := range strings.Fields(o.forms) {
			fmt.Fprintf(&table, "\t{op%s, %q}: %d,\n", o.name, kinds, len(symbols))
			kernel(o, kinds)
		}
	}
	build.GLOBL("kernels", attr.RODATA|attr.NOPTR)
	for i, symbol := range symbols {
		build.DATA(8*i, codeAddress{symbol: symbol})
	}
	build.Generate()
	if err := writeTable(table.String()); err != nil {
		log.Fatal(err)
	}
}

// enter starts the interpreter with denormals flushed to zero, since one lane
// that held them would slow down all the others.
func enter() {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	build.TEXT("interpret", attr.NOSPLIT, "func(words *uint32, memory *[32]float64, constants *float64)")
	build.Load(build.Param("words"), words)
	build.Load(build.Param("memory"), memory)
	build.Load(build.Param("constants"), constants)
	build.ADDQ(operand.U32(middle), memory)
	build.LEAQ(operand.NewDataAddr(operand.NewStaticSymbol("kernels"), 0), kernels)
	mode := build.AllocLocal(8)
	build.VSTMXCSR(mode)
	build.MOVL(mode, callerMode)
	build.ORL(operand.U32(flushToZero|denormalsAreZero), mode)
	build.VLDMXCSR(mode)
	build.MOVL(callerMode, mode)
	build.Instruction(&ir.Instruction{Opcode: "CALL", Operands: []operand.Op{nextKernel(0)}})
	build.VLDMXCSR(mode)
	build.VZEROUPPER()
	build.RET()
}

func leave() {
	begin("leave")
	build.RET()
}

func store() {
	begin("store")
	dst := decode("m")[0]
	for i, y := range accumulator {
		build.VMOVAPD(y, dst(i))
	}
	dispatch(1)
}

func kernel(o operation, kinds string) {
	begin(strings.ToLower(o.name) + "_" + kinds)
	sources := decode(kinds)
	if o.setUp != nil {
		o.setUp()
	}
	for i, y := range accumulator {
		var x [3]operand.Op
		for k, source := range sources {
			x[k] = source(i)
		}
		o.emit(y, x[0], x[1], x[2])
	}
	dispatch(len(kinds) - strings.Count(kinds, "a"))
}

func begin(name string) {
	symbols = append(symbols, name)
	build.TEXT(name+"<>", attr.NOSPLIT|attr.NOFRAME, "func()")
}

// decode reads an instruction's operands, each the accumulator (a), memory (m)
// or a constant (c). It returns what stands for the i-th vector of each.
func decode(kinds string) (sources []func(i int) operand.Op) {
	word := operand.Mem{Base: words}
	for k, kind := range kinds {
		if kind == 'a' {
			sources = append(sources, func(i int) operand.Op { return accumulator[i] })
			continue
		}
		word = word.Offset(4)
		build.MOVL(word, addresses[k].As32())
		if kind == 'c' {
			build.VBROADCASTSD(operand.Mem{Base: constants, Index: addresses[k], Scale: 1}, broadcasts[k])
			sources = append(sources, func(int) operand.Op { return broadcasts[k] })
			continue
		}
		build.ADDQ(memory, addresses[k])
		sources = append(sources, func(i int) operand.Op { return operand.Mem{Base: addresses[k], Disp: 32*i - middle} })
	}
	return sources
}

// nextKernel steps over n words, and returns a register with the address of the kernel there.
func nextKernel(n int) operand.Op {
	if n > 0 {
		build.ADDQ(operand.U8(4*n), words)
	}
	build.MOVL(operand.Mem{Base: words}, reg.EAX)
	build.MOVQ(operand.Mem{Base: kernels, Index: reg.RAX, Scale: 8}, reg.RAX)
	return reg.RAX
}

func dispatch(operands int) {
	// avo's own JMP insists on a label.
	build.Instruction(&ir.Instruction{Opcode: "JMP", Operands: []operand.Op{nextKernel(1 + operands)}, IsTerminal: true})
}

// A codeAddress is a kernel's address as data, for which avo has no type.
type codeAddress struct {
	operand.U64
	symbol string
}

func (a codeAddress) Asm() string { return "$·" + a.symbol + "<>(SB)" }

func writeTable(entries string) error {
	source, err := format.Source(fmt.Appendf(nil, `// Code generated by internal/gen/lanes. DO NOT EDIT.

//go:build !purego

package expr

const (
	kernelLeave = 0
	kernelStore = 1
)

var kernels = map[form]uint32{
%s}
`, entries))
	if err != nil {
		return err
	}
	return os.WriteFile(*tablePath, source, 0o644)
}
