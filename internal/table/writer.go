package table

import (
	"bufio"
	"io"
	"strconv"
	"strings"
)

// Writer writes CSV whose numbers read back exactly.
type Writer struct {
	out  *bufio.Writer
	line []byte
}

// NewWriter starts a table with the given header. Nothing is sure to reach dst before Flush.
func NewWriter(dst io.Writer, columns []string) *Writer {
	const longestNumber = len("-1.2345678901234567e-308,")
	w := &Writer{out: bufio.NewWriterSize(dst, 64<<10), line: make([]byte, 0, longestNumber*len(columns))}
	_ = w.Write(nil, columns...) // a failure sticks, and the next call reports it
	return w
}

// Write adds a row of numbers followed by any cells of text. It does not
// allocate for numbers.
func (w *Writer) Write(numbers []float64, texts ...string) error {
	line := w.line[:0]
	for _, v := range numbers {
		line = append(strconv.AppendFloat(line, v, 'g', -1, 64), ',')
	}
	for _, text := range texts {
		line = append(append(line, escape(text)...), ',')
	}
	w.line = append(line[:max(0, len(line)-1)], '\n')
	_, err := w.out.Write(w.line)
	return err
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error { return w.out.Flush() }

// formulaStarts are the characters that make a spreadsheet run a cell.
const formulaStarts = "=+-@\t\r"

// escape makes text one cell that a spreadsheet shows as text.
func escape(text string) string {
	if strings.IndexAny(text, formulaStarts) == 0 {
		text = "'" + text
	}
	if strings.ContainsAny(text, ",;\t\"\r\n") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// unescape removes the apostrophe that escape adds.
func unescape(cell string) string {
	if rest, ok := strings.CutPrefix(cell, "'"); ok && strings.IndexAny(rest, formulaStarts) == 0 {
		return rest
	}
	return cell
}
