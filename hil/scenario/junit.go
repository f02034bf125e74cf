package scenario

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"
)

type junitTotals struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	File string `xml:"file,attr"`
	junitTotals
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func junitTime(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// WriteJUnit writes JUnit XML, with a suite for each scenario and a case for each run.
func (results Results) WriteJUnit(w io.Writer) error {
	var all junitSuites
	var elapsed time.Duration
	for _, r := range results {
		suite := junitSuite{Name: r.Name, File: r.File, junitTotals: junitTotals{Tests: len(r.Runs), Failures: r.Failed, Time: junitTime(r.elapsed)}}
		for _, run := range r.Runs {
			c := junitCase{Name: run.Name, Class: r.Name, Time: junitTime(run.elapsed)}
			if !run.Passed() { // most readers show only one failure a case
				c.Failure = &junitFailure{run.Failures[0].Kind, run.Failures[0].Message, strings.Join(r.explain(&run), "\n")}
			}
			suite.Cases = append(suite.Cases, c)
		}
		all.Suites, elapsed = append(all.Suites, suite), elapsed+r.elapsed
	}
	all.Tests, all.Failures = results.Count()
	all.Time = junitTime(elapsed)
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
