package supervise

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Request is one line of JSON to a supervisor's socket.
type Request struct {
	Command string `json:"command"` // status, arm, disarm, goal or swap

	Rows      bool               `json:"rows,omitempty"`       // the reply's trip is to have its rows
	From      map[string]float64 `json:"from,omitempty"`       // arm: the dead-reckoned states; others are 0
	WhenReady bool               `json:"when_ready,omitempty"` // arm: wait, while the connection is open
	Goal      map[string]float64 `json:"goal,omitempty"`       // goal: the entries that change
	Policy    []byte             `json:"policy,omitempty"`     // swap: the file's contents
}

// reply is the line that answers it.
type reply struct {
	Error  string  `json:"error,omitempty"`
	Status *Status `json:"status,omitempty"`
}

// Refusal is a supervisor's reason not to do what it was asked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Ask sends a request to the supervisor at a socket, and returns the status after it.
func Ask(ctx context.Context, socket string, r Request) (*Status, error) {
	conn, err := net.Dial("unix", socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("no loop is running at %s; it has ended, or never began", socket)
	} else if err != nil {
		return nil, err
	}
	defer conn.Close()                                          //nolint:errcheck // the reply is in
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // which ends the wait
	var answer reply
	if err = json.NewEncoder(conn).Encode(r); err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the supervisor at %s did not answer: %w", socket, cmp.Or(ctx.Err(), err))
	case answer.Error != "" || answer.Status == nil:
		return answer.Status, Refusal(answer.Error)
	}
	return answer.Status, nil
}

// FolderVariable names the environment variable that sets the one folder for sockets.
const FolderVariable = "EBBRUN_SOCKETS"

// serviceFolder is where the systemd unit has its socket.
const serviceFolder = "/run/ebbrun"

// ownFolder is not XDG_RUNTIME_DIR, which vanishes at logout while a robot may still run.
func ownFolder() string {
	return cmp.Or(os.Getenv(FolderVariable), fmt.Sprintf("/tmp/ebbrun-%d", os.Geteuid()))
}

// Find returns the sockets of this user's supervisors, and of the systemd unit's.
func Find() (sockets []string, err error) {
	folders := []string{ownFolder()}
	if info, err := os.Lstat(folders[0]); err == nil && !private(info) && os.Getenv(FolderVariable) == "" {
		folders = nil
	}
	if os.Getenv(FolderVariable) == "" {
		folders = append(folders, serviceFolder)
	}
	for _, folder := range folders {
		paths, listErr := socketsIn(folder)
		if errors.Is(listErr, fs.ErrPermission) {
			err = fmt.Errorf("%s belongs to another user; try sudo", folder)
		}
		for _, path := range paths {
			if !stale(path) {
				sockets = append(sockets, path)
			}
		}
	}
	if sockets != nil {
		return sockets, nil
	}
	return nil, cmp.Or(err, ErrNotRunning)
}

// ErrNotRunning means that [Find] found no supervisor.
var ErrNotRunning = errors.New("no loop is running; start one with ebbrun run")

func socketsIn(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if ours, _ := filepath.Match("ebbrun-*.sock", entry.Name()); ours && entry.Type() == fs.ModeSocket {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

// stale reports whether nothing listens on a socket.
func stale(path string) bool {
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist)
}

// removeIfStale removes a socket that a killed supervisor left, if it is older than age.
func removeIfStale(path string, age time.Duration) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket && time.Since(info.ModTime()) >= age && stale(path) {
		_ = os.Remove(path) // if it stays, Find passes over it
	}
}

// listen opens the socket at path, or else a new one in the user's folder.
func listen(path string) (net.Listener, error) {
	if path != "" {
		removeIfStale(path, 0)
		return listenPrivately(path)
	}
	folder := ownFolder()
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set %s to a folder for the socket", err, FolderVariable)
	}
	if info, err := os.Lstat(folder); err != nil || !private(info) {
		return nil, fmt.Errorf("other users can change %s; set %s to a private folder for the socket", folder, FolderVariable)
	}
	others, _ := socketsIn(folder)
	for _, other := range others {
		removeIfStale(other, time.Minute) // a new one may be about to listen
	}
	// Containers that share the folder repeat process ids.
	return listenPrivately(filepath.Join(folder, fmt.Sprintf("ebbrun-%d-%04x.sock", os.Getpid(), rand.N(1<<16))))
}

func (s *supervisor) serve(ctx context.Context) {
	for {
		conn, err := s.socket.Accept()
		if err == nil {
			go s.converse(ctx, conn)
		} else if !sleep(ctx, 100*time.Millisecond) { // perhaps out of descriptors
			return
		}
	}
}

// converse answers the one request of a connection.
func (s *supervisor) converse(ctx context.Context, conn net.Conn) {
	defer conn.Close() //nolint:errcheck // the client sees a reply that is cut short
	const slowestClient = 10 * time.Second
	_ = conn.SetDeadline(time.Now().Add(slowestClient)) // it fails only once closed
	decoder := json.NewDecoder(io.LimitReader(conn, 2*maxFileBytes))
	decoder.DisallowUnknownFields()
	var r Request
	err := decoder.Decode(&r)
	if errors.Is(err, io.EOF) {
		return // it only looked whether we live
	}
	if err == nil && r.Command == "arm" {
		_, err = io.WriteString(conn, " ") // fails if the client gave up before we came to it
	}
	if err == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_ = conn.SetDeadline(time.Time{})
		if r.WhenReady {
			go func() { // nobody expects a robot to start after they have given up
				_, _ = io.Copy(io.Discard, conn)
				cancel()
			}()
		}
		err = s.answer(ctx, &r)
	}
	answer := reply{Status: s.status()}
	if trip := answer.Status.Trip; trip != nil && !r.Rows {
		answer.Status.Trip = &Trip{Guard: trip.Guard, Reason: trip.Reason, T: trip.T}
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(slowestClient))
	_ = json.NewEncoder(conn).Encode(answer)
}
