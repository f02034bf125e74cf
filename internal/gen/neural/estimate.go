package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

const layerWidth = 64

// estimate prints llvm-mca's cycles for one 64 × 64 layer of the arm64 evaluator, from the biases to the stored
// activations, with everything in the first cache. The limit is what the same model needs for the layer's
// multiply-adds alone or for its loads alone, whichever is more.
func estimate(mca string) error {
	const vectors = layerWidth * layerWidth / 4
	var mulAdds, loads string
	for i := range vectors {
		mulAdds += fmt.Sprintf("fmla v%d.4s, v30.4s, v31.s[0]\n", i%16)
		loads += fmt.Sprintf("ldr q%d, [x0]\n", i%16)
	}
	programs := []string{mulAdds, loads}
	for _, a := range activations {
		programs = append(programs, traceLayer(a))
	}
	fmt.Printf("%-12s %6s", "core", "limit")
	for _, a := range activations {
		fmt.Printf(" %12s", a)
	}
	for _, core := range []string{"cortex-a53", "cortex-a72", "neoverse-n1"} {
		cycles := make([]float64, len(programs))
		for i, program := range programs {
			var err error
			if cycles[i], err = simulate(mca, core, program); err != nil {
				return err
			}
		}
		limit := max(cycles[0], cycles[1])
		fmt.Printf("\n%-12s %6.0f", core, limit)
		for _, c := range cycles[2:] {
			fmt.Printf(" %5.0f (%.2f)", c, c/limit)
		}
	}
	fmt.Println()
	return nil
}

var totalCycles = regexp.MustCompile(`Total Cycles: +(\d+)`)

func simulate(mca, core, program string) (cycles float64, err error) {
	cmd := exec.Command(mca, "-mtriple=aarch64", "-mcpu="+core, "-iterations=1", "-all-views=false", "-summary-view")
	cmd.Stdin, cmd.Stderr = strings.NewReader(program), os.Stderr
	report, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", mca, err)
	}
	match := totalCycles.FindSubmatch(report)
	if match == nil {
		return 0, fmt.Errorf("%s printed no total of cycles", mca)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// traceLayer returns the instructions that a layer runs, in order and in the standard spelling, since llvm-mca
// follows no branches. All of them depend on the count of inputs alone.
func traceLayer(a activation) string {
	w := newNEON64()
	e := evaluateRegs{weights: w.newReg(), factors: w.newReg(), count: w.newReg(), x: w.newReg(), y: w.newReg()}
	w.hiddenBlock(e, a, layerWidth/w.lanes)

	lines := strings.Split(strings.TrimSpace(w.text.String()), "\n")
	labels := map[string]int{}
	for i, line := range lines {
		labels[strings.TrimSuffix(line, ":")] = i
	}
	trace := []string{"target:"}
	count, bound := layerWidth, 0
	for i := 0; i < len(lines); i++ {
		op, rest, _ := strings.Cut(strings.TrimSpace(lines[i]), " ")
		var n, src, dst int
		_, _ = fmt.Sscanf(rest, "$%d, R%d, R%d", &n, &src, &dst) // as many as op has
		switch op {
		case "WORD":
			_, spelling, _ := strings.Cut(rest, "// ")
			trace = append(trace, spelling)
		case "ADD", "SUB":
			trace = append(trace, fmt.Sprintf("%s x%d, x%d, #%d", op, dst, src, n))
			if reg(dst) == e.count {
				count -= n
			}
		case "CMP":
			trace, bound = append(trace, fmt.Sprintf("cmp x%d, #%d", src, n)), n
		case "BLT", "BGE":
			trace = append(trace, "b."+op[1:]+" target")
			if (count < bound) == (op == "BLT") {
				i = labels[rest]
			}
		default:
			if !strings.HasSuffix(op, ":") {
				panic("cannot trace " + lines[i])
			}
		}
	}
	return strings.Join(trace, "\n")
}
