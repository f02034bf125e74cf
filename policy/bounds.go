package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	maxDepth  = 12
	maxValues = 2_000_000
)

var errLength = errors.New("a length runs past the end of the data")

// checkBounds walks one msgpack value without storing it. The decoder believes
// any length and any depth, so it must only see data that has passed this.
func checkBounds(data []byte) error {
	w := walker{data: bytes.NewReader(data), budget: maxValues}
	w.dec = msgpack.NewDecoder(w.data) // reads a bytes.Reader without buffering
	if err := w.value(maxDepth); errors.Is(err, io.EOF) {
		return errLength
	} else if err != nil {
		return err
	}
	if w.data.Len() > 0 {
		return errors.New("data follows the policy")
	}
	return nil
}

type walker struct {
	data   *bytes.Reader
	dec    *msgpack.Decoder
	budget int
}

func (w *walker) value(depth int) error {
	if depth == 0 {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	if w.budget--; w.budget < 0 {
		return fmt.Errorf("it has more than %d values", maxValues)
	}
	code, err := w.dec.PeekCode()
	if err != nil {
		return err
	}
	var length, valuesEach int
	switch {
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		length, err = w.dec.DecodeArrayLen()
		valuesEach = 1
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		length, err = w.dec.DecodeMapLen()
		valuesEach = 2
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		length, err = w.dec.DecodeBytesLen()
	case msgpcode.IsExt(code):
		return errors.New("it has a msgpack extension")
	default:
		return w.dec.Skip()
	}
	if err != nil {
		return err
	}
	if length < 0 || length > w.data.Len() { // negative where int has 32 bits
		return errLength
	}
	if valuesEach == 0 {
		_, err = w.data.Seek(int64(length), io.SeekCurrent)
	}
	for i := 0; i < length*valuesEach && err == nil; i++ {
		err = w.value(depth - 1)
	}
	return err
}
