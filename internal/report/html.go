package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"github.com/ebbctl/ebbctl/internal/chart"
)

//go:embed page.html
var frame string

// WriteHTML writes the page as one self-contained file.
func (p *Page) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"svg": inlineSVG, "percent": percent}).Parse(frame)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}

// inlineSVG returns a figure as an element. The drawing library escapes its text.
func inlineSVG(f *chart.Figure) (template.HTML, error) {
	var b bytes.Buffer
	if err := f.WriteSVG(&b); err != nil {
		return "", err
	}
	_, element, _ := bytes.Cut(b.Bytes(), []byte("<svg"))
	return template.HTML("<svg" + string(element)), nil
}

func percent(share float64) string { return fmt.Sprintf("%.2f%%", 100*min(max(share, 0), 1)) }
