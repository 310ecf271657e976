package rig

import (
	"fmt"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
)

// MiB is the unit of memory and disk figures.
const MiB = 1 << 20

// Memory returns the resident set now and at its peak, in MiB.
func (p *Process) Memory(t *Turn) (now, peak float64) {
	proc, err := procfs.NewProc(p.pid)
	t.Must(err)
	status, err := proc.NewStatus()
	t.Must(err)
	return float64(status.VmRSS) / MiB, float64(status.VmHWM) / MiB
}

// Meter starts to watch the processors. The function returned says who has used them since.
func (t *Turn) Meter() func() string {
	start, before := time.Now(), t.usage()
	return func() string {
		after, elapsed := t.usage(), time.Since(start).Seconds()
		generator := (after.generator - before.generator) / elapsed
		servers := (after.servers - before.servers) / elapsed
		busy := (after.busy - before.busy) / elapsed
		return fmt.Sprintf("cores: generator %.2f, server %.2f, database and others %.2f, idle %.2f",
			generator, servers, max(busy-generator-servers, 0), max(float64(runtime.NumCPU())-busy, 0))
	}
}

// usage is in processor seconds.
type usage struct{ generator, servers, busy float64 }

func (t *Turn) usage() (u usage) {
	fs, err := procfs.NewDefaultFS()
	t.Must(err)
	seconds := func(proc procfs.Proc, err error) float64 {
		t.Must(err)
		stat, err := proc.Stat()
		t.Must(err)
		return stat.CPUTime()
	}
	u.generator = seconds(fs.Self())
	for pid := range t.Rig.processes.Range {
		u.servers += seconds(fs.Proc(pid.(int)))
	}
	stat, err := fs.Stat()
	t.Must(err)
	cpu := stat.CPUTotal
	u.busy = cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ + cpu.Steal
	return u
}

// Machine describes the hardware and the versions.
func (t *Turn) Machine() string {
	fs, err := procfs.NewDefaultFS()
	t.Must(err)
	cpus, err := fs.CPUInfo()
	t.Must(err)
	memory, err := fs.Meminfo()
	t.Must(err)
	var postgres string
	t.Must(t.Rig.admin.QueryRow(t.Ctx, "SELECT split_part(version(), ' ', 2)").Scan(&postgres))
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s/%s, %s, PostgreSQL %s", runtime.NumCPU(), cpus[0].ModelName,
		float64(*memory.MemTotalBytes)/(1<<30), runtime.GOOS, runtime.GOARCH, runtime.Version(), postgres)
}
