package citus

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// meter follows the processor time of a process and its children.
type meter struct {
	root int

	mu    sync.Mutex
	seen  map[int]time.Duration // by process
	total time.Duration
}

func newMeter(root int) *meter { return &meter{root: root, seen: map[int]time.Duration{}} }

// numbersIn returns none for a process that has exited.
func numbersIn(path string) (numbers []int) {
	text, _ := os.ReadFile(path)
	for field := range strings.FieldsSeq(string(text)) {
		n, _ := strconv.Atoi(field) // these files have only numbers
		numbers = append(numbers, n)
	}
	return numbers
}

func (m *meter) processes() []int {
	return append(numbersIn(fmt.Sprintf("/proc/%d/task/%[1]d/children", m.root)), m.root)
}

// read returns the time that they have used so far.
func (m *meter) read() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pid := range m.processes() {
		if stat := numbersIn(fmt.Sprintf("/proc/%d/schedstat", pid)); len(stat) > 0 {
			m.total += time.Duration(stat[0]) - m.seen[pid]
			m.seen[pid] = time.Duration(stat[0])
		}
	}
	return m.total
}

func (m *meter) signal(signal syscall.Signal) {
	for _, pid := range m.processes() {
		_ = syscall.Kill(pid, signal) // it may have just exited
	}
}

// holdTo suspends the processes whenever they have used more than a share of one processor, until ctx ends.
func (m *meter) holdTo(ctx context.Context, share float64) {
	const tick, mostSaved = 10 * time.Millisecond, 10 * time.Millisecond
	defer m.signal(syscall.SIGCONT)
	var credit time.Duration
	at, used, suspended := time.Now(), m.read(), false
	for ctx.Err() == nil {
		time.Sleep(tick)
		now, total := time.Now(), m.read()
		credit = min(credit+time.Duration(share*float64(now.Sub(at)))-(total-used), mostSaved)
		at, used = now, total
		switch {
		case credit < 0 && !suspended:
			m.signal(syscall.SIGSTOP)
		case credit >= 0 && suspended:
			m.signal(syscall.SIGCONT)
		}
		suspended = credit < 0
	}
}
