// Command scale measures the CPU time and the peak memory of each feature, through
// the command line and the Go API, on a usual input and on one ten times as large.
// It needs GNU time, and ebbctl and ebbrun on the PATH. See docs/performance.md.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
)

const growth = 10

func main() {
	rows := flag.String("rows", "", "measure only the jobs that this regular `expression` matches")
	profiles := flag.String("profiles", "", "write a CPU profile of each call of the Go API to this `folder`")
	only := flag.Int("call", -1, "only call the Go API of the job with this `index`, on the files in the present folder")
	size := flag.Int("size", 0, "the size for -call")
	flag.Parse()
	log.SetFlags(0)
	if *profiles != "" {
		*profiles = must(filepath.Abs(*profiles))
	}
	if *only >= 0 {
		if *profiles != "" {
			check(pprof.StartCPUProfile(must(os.Create(filepath.Join(*profiles, fmt.Sprintf("%s %d.prof", jobs[*only].name, *size))))))
			defer pprof.StopCPUProfile()
		}
		jobs[*only].call(*size)
		return
	}

	chosen, self := must(regexp.Compile(*rows)), must(os.Executable())
	fmt.Println("| Work | Usual size | Through | CPU s | at 10× | Ratio | Peak MB | at 10× | Ratio |")
	fmt.Println("|---|---:|---|---:|---:|---:|---:|---:|---:|")
	for i, j := range jobs {
		if !chosen.MatchString(j.name) {
			continue
		}
		var command, api []usage
		for _, n := range []int{j.usual, growth * j.usual} {
			folder := must(os.MkdirTemp("", "scale"))
			check(os.Chdir(folder))
			j.prepare(n)
			if j.command != "" {
				command = append(command, measure(strings.Fields(strings.ReplaceAll(j.command, "$N", strconv.Itoa(n)))...))
			}
			if j.call != nil {
				api = append(api, measure(self, "-call", strconv.Itoa(i), "-size", strconv.Itoa(n), "-profiles", *profiles))
			}
			check(os.RemoveAll(folder))
		}
		j.print("command", command)
		j.print("Go", api)
	}
}

type usage struct{ seconds, megabytes float64 }

// measure runs a program, which must succeed, with any log on its standard input.
// GNU time stands between, since a child of this process would inherit its peak.
func measure(args ...string) usage {
	var messages strings.Builder
	cmd := exec.Command("time", append([]string{"-f", "%M", "-o", "peak"}, args...)...)
	cmd.Stderr = &messages
	if f, err := os.Open(logFile); err == nil {
		defer f.Close() //nolint:errcheck // only read
		cmd.Stdin = f
	}
	if err := cmd.Run(); err != nil {
		log.Fatalf("%s, in %s: %v\n%s", args, must(os.Getwd()), err, &messages)
	}
	kibibytes := must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile("peak")))), 64))
	return usage{(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), kibibytes * 1024 / 1e6}
}

func (j job) print(through string, both []usage) {
	if both == nil {
		return
	}
	a, b := both[0], both[1]
	fmt.Printf("| %s | %d %s | %s | %.3f | %.3f | %.1f | %.0f | %.0f | %.1f |\n", j.name, j.usual, j.unit, through,
		a.seconds, b.seconds, b.seconds/a.seconds, a.megabytes, b.megabytes, b.megabytes/a.megabytes)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
