package supervise

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/vmihailenco/msgpack/v5"
)

// pipe carries what is too large or too rare for the shared memory. The tick never
// touches it.
type pipe struct {
	file   *os.File
	length [4]byte
}

// job is a message to the loop process. The first describes the run, the second starts
// it, and each later one brings a policy to load.
type job struct {
	Settings Settings
	Files    map[string][]byte
	Policy   []byte
}

// answer is the loop process's reply to a job.
type answer struct {
	Error string
	Lacks []string
}

func answerTo(err error, lacks ...string) answer {
	if err != nil {
		return answer{Error: err.Error()}
	}
	return answer{Lacks: lacks}
}

// ask sends a job, and waits until the loop process has done it.
func (p *pipe) ask(j job) (lacks []string, err error) {
	var a answer
	if p.send(j) != nil || p.receive(&a) != nil {
		return nil, errEnded
	}
	if a.Error != "" {
		return nil, errors.New(a.Error)
	}
	return a.Lacks, nil
}

func (p *pipe) send(message any) error {
	data, err := msgpack.Marshal(message)
	if err == nil {
		_, err = p.file.Write(append(binary.NativeEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

// receive does not allocate until a message comes.
func (p *pipe) receive(message any) error {
	if _, err := io.ReadFull(p.file, p.length[:]); err != nil {
		return err
	}
	data := make([]byte, binary.NativeEndian.Uint32(p.length[:]))
	if _, err := io.ReadFull(p.file, data); err != nil {
		return err
	}
	return msgpack.Unmarshal(data, message)
}
