package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join("..", "..", "nn", name))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: run go generate ./internal/nn (%v)", name, err)
		}
	}
}

// The comments are all that a reader or llvm-mca sees of the words, so an independent assembler checks them.
func TestWordsMatchTheirComments(t *testing.T) {
	if _, err := exec.LookPath("llvm-mc"); err != nil {
		t.Skip("needs llvm-mc")
	}
	for triple, w := range map[string]*writer{"aarch64": newNEON64(), "armv7": newNEON32()} {
		w.kernels()
		words := regexp.MustCompile(`WORD \$0x(\w+) // (.*)`).FindAllStringSubmatch(w.text.String(), -1)
		var source strings.Builder
		for _, word := range words {
			fmt.Fprintln(&source, word[2])
		}
		cmd := exec.CommandContext(t.Context(), "llvm-mc", "-triple="+triple, "-mattr=+neon", "-show-encoding")
		cmd.Stdin, cmd.Stderr = strings.NewReader(source.String()), t.Output()
		listing, err := cmd.Output()
		encodings := regexp.MustCompile(`encoding: \[0x(..),0x(..),0x(..),0x(..)\]`).FindAllStringSubmatch(string(listing), -1)
		if err != nil || len(words) == 0 || len(encodings) != len(words) {
			t.Fatalf("%s: %d encodings of %d words: %v", triple, len(encodings), len(words), err)
		}
		for i, e := range encodings {
			if want := e[4] + e[3] + e[2] + e[1]; words[i][1] != want {
				t.Fatalf("%s: %s is %s, not %s", triple, words[i][2], want, words[i][1])
			}
		}
	}
}
