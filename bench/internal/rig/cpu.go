package rig

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	microsInSecond = 1e6
	// microsInTick is the unit of the times in /proc/PID/stat.
	microsInTick = 10_000
	// maxFamilyReads bounds the tries at reading PostgreSQL's processes at a moment when none of them ends.
	maxFamilyReads = 20
)

// Usage is processor time in microseconds, the kernel's included.
type Usage struct {
	// Servers are the nodes, or a peer's server. Database is all of the rig's PostgreSQL, with its vacuum and its
	// writers. Load is this program.
	Servers, Database, Load float64
	// Others is the rest of the machine. It is coarse, as the kernel only samples it.
	Others float64
}

// Service is what a user's servers would spend: the load runs elsewhere.
func (u Usage) Service() float64 { return u.Servers + u.Database }

// Per divides the time between n things.
func (u Usage) Per(n int) Usage {
	count := float64(n)
	return Usage{u.Servers / count, u.Database / count, u.Load / count, u.Others / count}
}

func (u Usage) String() string {
	return fmt.Sprintf("server %.2f, PostgreSQL %.2f, load %.2f, others %.2f", u.Servers, u.Database, u.Load, u.Others)
}

// Meter starts to watch the processors. The function returned says who has used them since. No server may stop between.
func (t *Turn) Meter() func() Usage {
	// The load is read last here and first below, so that it is not charged for reading the others.
	before := t.usage()
	before.Load = t.processTime(os.Getpid())
	return func() Usage {
		load := t.processTime(os.Getpid())
		after := t.usage()
		used := Usage{Servers: after.Servers - before.Servers, Database: after.Database - before.Database, Load: load - before.Load}
		used.Others = max(after.machine-before.machine-used.Service()-used.Load, 0)
		return used
	}
}

// reading is what has been used since each process, and the machine, started.
type reading struct {
	Usage
	machine float64
}

func (t *Turn) usage() (r reading) {
	for pid := range t.Rig.processes.Range {
		r.Servers += t.processTime(pid.(int))
	}
	r.Database = t.familyTime(t.Rig.postmaster)
	fs, err := procfs.NewDefaultFS()
	t.Must(err)
	stat, err := fs.Stat()
	t.Must(err)
	cpu := stat.CPUTotal
	r.machine = (cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ) * microsInSecond
	return r
}

func (t *Turn) processTime(pid int) float64 {
	micros, err := readClock(pid)
	t.Must(err)
	return micros
}

// readClock reads a process's own clock. The ticks of /proc are too coarse for a score of processes that do little.
func readClock(pid int) (micros float64, err error) {
	const schedulerClock = 2
	clock := int32(^pid<<3 | schedulerClock) // as clock_getcpuclockid(3) makes it
	var spent unix.Timespec
	if err := unix.ClockGettime(clock, &spent); err != nil {
		return 0, fmt.Errorf("read the processor time of process %d: %w", pid, err)
	}
	return float64(spent.Nano()) / 1000, nil
}

// familyTime is the time of a process and its children, living or ended. A child that ends moves its time to its
// parent, so a reading during which that happened could count it twice or not at all, and is taken again.
func (t *Turn) familyTime(parent int) float64 {
	for range maxFamilyReads {
		ended := t.endedChildrenTime(parent)
		living := t.livingChildrenTime(parent)
		if t.endedChildrenTime(parent) == ended {
			return t.processTime(parent) + living + ended
		}
	}
	t.Failf("the children of process %d kept ending during %d readings", parent, maxFamilyReads)
	return 0
}

func (t *Turn) endedChildrenTime(parent int) float64 {
	stat, err := readStat(parent)
	t.Must(err)
	return float64(stat.CUTime+stat.CSTime) * microsInTick
}

func (t *Turn) livingChildrenTime(parent int) (total float64) {
	procs, err := procfs.AllProcs()
	t.Must(err)
	// An error here is a process that has just ended.
	for _, proc := range procs {
		if stat, err := proc.Stat(); err != nil || stat.PPID != parent {
			continue
		}
		if micros, err := readClock(proc.PID); err == nil {
			total += micros
		}
	}
	return total
}

func readStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func findPostmaster(ctx context.Context, pool *pgxpool.Pool) (int, error) {
	var backend int
	if err := pool.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&backend); err != nil {
		return 0, err
	}
	stat, err := readStat(backend)
	return stat.PPID, err
}
