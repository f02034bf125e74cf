// Command lanes generates the AVX2 interpreter of package expr.
//
// Its accumulator, Y0 to Y7, holds one value for each of 32 lanes. An
// instruction is a 32-bit kernel number, followed by the byte offset of each
// operand that is not the accumulator. A kernel leaves its result in the accumulator.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

var tablePath = flag.String("table", "", "Go file for the kernel numbers")

var (
	words, memory, constants = reg.RSI, reg.RDI, reg.R8
	number, callerMode       = reg.EAX, reg.R9L
	addresses                = []reg.GPPhysical{reg.RBX, reg.RCX, reg.RDX}
	accumulator              = []reg.VecPhysical{reg.Y0, reg.Y1, reg.Y2, reg.Y3, reg.Y4, reg.Y5, reg.Y6, reg.Y7}
	broadcasts               = []reg.VecPhysical{reg.Y8, reg.Y9, reg.Y10}
	temporary, spare         = reg.Y11, reg.Y12
)

// Addressing a lane from its middle lets every displacement fit in a byte.
const middle = 128

type kernel struct {
	operation
	kinds string
}

// share is roughly the percentage of a trainer's instructions that k runs.
func (k kernel) share() float64 {
	common := map[string]float64{
		"Store m": 30, "MulAdd mma": 20, "Mul mm": 9, "MulAdd mca": 8, "Mul mc": 5, "Mul am": 4, "SubMul mma": 4, "MulAdd amc": 4,
	}
	others := map[string]float64{"MulAdd": 1, "Mul": 1, "Add": 1, "SubMul": 0.3, "Sub": 0.3}
	return cmp.Or(common[k.name+" "+k.kinds], others[k.name], 0.05)
}

func main() {
	flag.Parse()
	var kernels []kernel
	for _, o := range operations {
		for kinds := range strings.FieldsSeq(o.forms) {
			kernels = append(kernels, kernel{o, kinds})
		}
	}
	slices.SortStableFunc(kernels, func(a, b kernel) int { return cmp.Compare(b.share(), a.share()) })
	build.ConstraintExpr("!purego")
	interpreter(kernels)
	build.Generate()
	if err := writeTable(kernels); err != nil {
		log.Fatal(err)
	}
}

func interpreter(kernels []kernel) {
	build.TEXT("interpret", attr.NOSPLIT, "func(words *uint32, memory *[32]float64, constants *float64)")
	build.Load(build.Param("words"), words)
	build.Load(build.Param("memory"), memory)
	build.Load(build.Param("constants"), constants)
	build.ADDQ(operand.U32(middle), memory)

	// Denormals in one lane would slow down all the others.
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	mode := build.AllocLocal(8)
	build.VSTMXCSR(mode)
	build.MOVL(mode, callerMode)
	build.ORL(operand.U32(flushToZero|denormalsAreZero), mode)
	build.VLDMXCSR(mode)

	build.Label("next")
	build.MOVL(operand.Mem{Base: words}, number)
	dispatch(kernels, 0)

	build.Label("leave")
	build.MOVL(callerMode, mode)
	build.VLDMXCSR(mode)
	build.VZEROUPPER()
	build.RET()
}

// dispatch emits kernels, numbered from first, under a tree of comparisons that
// halves their share at each level. Processors learn far longer sequences of
// conditional branches than of indirect ones, so this beats a jump table.
func dispatch(kernels []kernel, first int) {
	if len(kernels) == 1 {
		kernels[0].generate()
		return
	}
	excess := 0.0 // of the share after the split over that before it
	for _, k := range kernels {
		excess += k.share()
	}
	split := 0
	for split == 0 || excess > kernels[split].share() {
		excess -= 2 * kernels[split].share()
		split++
	}
	label := fmt.Sprint("from", first+split)
	build.CMPL(number, operand.U32(first+split))
	build.JAE(operand.LabelRef(label))
	dispatch(kernels[:split], first)
	build.Label(label)
	dispatch(kernels[split:], first+split)
}

func (k kernel) generate() {
	build.Comment(k.name + " " + k.kinds)
	if k.name == "Leave" {
		build.JMP(operand.LabelRef("leave"))
		return
	}
	sources := decode(k.kinds)
	if k.setUp != nil {
		k.setUp()
	}
	for i, y := range accumulator {
		var x [3]operand.Op
		for j, source := range sources {
			x[j] = source(i)
		}
		k.emit(y, x[0], x[1], x[2])
	}
	build.JMP(operand.LabelRef("next"))
}

// decode steps over an instruction's operands, each the accumulator (a), memory (m)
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
	build.ADDQ(operand.U8(word.Disp+4), words)
	return sources
}

func writeTable(kernels []kernel) error {
	var numbers, forms strings.Builder
	for i, k := range kernels {
		if k.name == "Leave" || k.name == "Store" {
			fmt.Fprintf(&numbers, "kernel%s = %d\n", k.name, i)
		} else {
			fmt.Fprintf(&forms, "{op%s, %q}: %d,\n", k.name, k.kinds, i)
		}
	}
	source, err := format.Source(fmt.Appendf(nil, `// Code generated by internal/gen/lanes. DO NOT EDIT.

//go:build !purego

package expr

const (
%s)

var kernels = map[form]uint32{
%s}
`, &numbers, &forms))
	if err != nil {
		return err
	}
	return os.WriteFile(*tablePath, source, 0o644)
}
