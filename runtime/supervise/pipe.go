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
	From     []float64 // for Settings.Arm
	Details  int       // the log's further columns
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

func (p *pipe) receive(message any) error {
	if err := p.await(); err != nil {
		return err
	}
	return p.read(message)
}

// await returns when a message begins. It does not allocate.
func (p *pipe) await() error {
	_, err := io.ReadFull(p.file, p.length[:])
	return err
}

// read takes the message that has begun.
func (p *pipe) read(message any) error {
	data := make([]byte, binary.NativeEndian.Uint32(p.length[:]))
	if _, err := io.ReadFull(p.file, data); err != nil {
		return err
	}
	return msgpack.Unmarshal(data, message)
}
