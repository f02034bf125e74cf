package link

import (
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

// Faults makes a link worse on purpose, in both directions. Apart from Seed, it may be
// changed while the link runs, on the goroutine that drives that end.
type Faults struct {
	// The chance, for each record, that it is lost, comes twice, is overtaken by the
	// next tick's, or has a bit flipped.
	Loss, Duplicate, Reorder, Corrupt float64
	// Each record takes Delay, and evenly up to Jitter more.
	Delay, Jitter time.Duration
	Seed          uint64
}

// faulty is a conn with faults. Records move only while it is called.
type faulty struct {
	conn
	faults  *Faults
	period  time.Duration
	in, out lane
}

// lane is one direction. With random numbers of its own, the fate of its n-th record
// does not depend on the timing of the other.
type lane struct {
	queue
	rng *rand.Rand
}

func newFaulty(c conn, f *Faults, period time.Duration) *faulty {
	return &faulty{c, f, period, lane{rng: rand.New(rand.NewPCG(f.Seed, 1))}, lane{rng: rand.New(rand.NewPCG(f.Seed, 2))}}
}

func (f *faulty) enter(l *lane, record []byte, peer netip.AddrPort) {
	happens := func(chance float64) bool { return l.rng.Float64() < chance }
	copies := 1
	if happens(f.faults.Duplicate) {
		copies++
	}
	for range copies {
		if happens(f.faults.Loss) {
			continue
		}
		due := f.Now() + f.faults.Delay + time.Duration(l.rng.Float64()*float64(f.faults.Jitter))
		if happens(f.faults.Reorder) {
			due += f.period * 7 / 4 // the next one may itself be half a period late
		}
		if kept := l.push(record, peer, due); happens(f.faults.Corrupt) && len(kept) > 0 {
			kept[l.rng.IntN(len(kept))] ^= 1 << l.rng.IntN(8)
		}
	}
}

func (f *faulty) flush(until time.Duration) error {
	for f.out.due() <= until {
		if err := f.conn.Send(f.out.pop()); err != nil {
			return err
		}
	}
	return nil
}

func (f *faulty) Send(record []byte, to netip.AddrPort) error {
	f.enter(&f.out, record, to)
	return f.flush(f.Now())
}

func (f *faulty) Receive(deadline time.Duration) (record []byte, from netip.AddrPort, err error) {
	for i := 0; i < backlog && f.in.due() > f.Now(); i++ {
		if record, from, err = f.conn.Receive(min(deadline, f.in.due(), f.out.due())); record == nil {
			break
		}
		f.enter(&f.in, record, from)
	}
	if err = errors.Join(err, f.flush(f.Now())); err != nil || f.in.due() > f.Now() {
		return nil, from, err
	}
	record, from = f.in.pop()
	return record, from, nil
}

// Close lets what is on its way leave at once, so that a goodbye arrives.
func (f *faulty) Close() error { return errors.Join(f.flush(never-1), f.conn.Close()) }

const never = time.Duration(math.MaxInt64)

// queue holds records in the order in which they are due, and reuses their memory.
type queue struct {
	waiting []parcel
	spare   [][]byte
}

type parcel struct {
	record []byte
	peer   netip.AddrPort
	due    time.Duration
}

// push returns the copy that it keeps, or nil if the queue is full.
func (q *queue) push(record []byte, peer netip.AddrPort, due time.Duration) []byte {
	const most = 4096
	if len(q.waiting) == most {
		return nil
	}
	kept := []byte{}
	if last := len(q.spare) - 1; last >= 0 {
		kept, q.spare = q.spare[last][:0], q.spare[:last]
	}
	kept = append(kept, record...)
	i := len(q.waiting)
	for i > 0 && q.waiting[i-1].due > due {
		i--
	}
	q.waiting = slices.Insert(q.waiting, i, parcel{kept, peer, due})
	return kept
}

func (q *queue) due() time.Duration {
	if len(q.waiting) == 0 {
		return never
	}
	return q.waiting[0].due
}

// pop returns the first record, which is valid until the next push.
func (q *queue) pop() ([]byte, netip.AddrPort) {
	first := q.waiting[0]
	q.waiting, q.spare = slices.Delete(q.waiting, 0, 1), append(q.spare, first.record)
	return first.record, first.peer
}
