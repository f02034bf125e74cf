package table

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	// grouped matches numbers with thousands separators, such as 1,234.5 or 1 234.
	grouped = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([.,'’\pZ]\d{3})+([.,]\d+)?$`)

	spelling = strings.NewReplacer(",", ".", "−", "-")
)

// parseNumber reads a number with either decimal mark.
func parseNumber(cell string) (float64, bool) {
	if cell != "" && (cell[0] == "−"[0] || strings.IndexByte(cell, ',') >= 0) {
		cell = spelling.Replace(cell)
	}
	if v, ok := parseSubnormal(cell); ok {
		return v, true
	}
	v, err := strconv.ParseFloat(cell, 64)
	return v, err == nil
}

// parseSubnormal reads numbers such as 6e-323, at which a long simulation comes to rest, and
// on which strconv is hundreds of times slower than on others. It declines where rounding
// could make its result differ from strconv's.
func parseSubnormal(cell string) (float64, bool) {
	e := len(cell) - len("e-3xx")
	if e < 0 || cell[e:e+3] != "e-3" {
		return 0, false
	}
	raised, err := strconv.ParseFloat(cell[:e+2]+cell[e+3:], 64) // by 1e300
	steps := float64(raised * (1e-300 / math.SmallestNonzeroFloat64))
	whole := math.Round(steps)
	return whole * math.SmallestNonzeroFloat64, err == nil && math.Abs(steps-whole)+0x1p-50*math.Abs(steps) < 0.5
}

// numberFormat makes sure that reading both . and , as the decimal mark was
// right: the file uses only one of them, and 1,234 does not mean 1234.
type numberFormat struct {
	commaIsUsual bool // semicolons separate the cells for that very reason
	mark         byte // 0 until one is seen
	example      string
	exampleLine  int
	certain      bool  // some number has a comma that cannot separate thousands
	doubt        error // stands until then
}

func (f *numberFormat) note(cell string, r *Reader) error {
	var mark byte
	switch {
	case strings.IndexByte(cell, '.') >= 0:
		mark = '.'
	case strings.IndexByte(cell, ',') >= 0:
		mark = ','
	default:
		return nil
	}
	if f.mark == 0 {
		f.mark, f.example, f.exampleLine = mark, cell, r.line
	}
	switch {
	case mark != f.mark:
		return r.errorf("%q and %q on line %d mix points and commas; save the numbers with one decimal mark and no thousands separators", cell, f.example, f.exampleLine)
	case mark == '.' || f.certain:
	case f.commaIsUsual || !grouped.MatchString(cell):
		f.certain, f.doubt = true, nil
	case f.doubt == nil:
		f.doubt = r.errorf("the comma in %q could mark decimals or thousands; save the numbers with a decimal point and no thousands separators", cell)
	}
	return nil
}
