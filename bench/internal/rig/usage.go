package rig

import (
	"fmt"
	"runtime"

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

// BytesRead is how much the process has read so far, from sockets as well as files.
func (p *Process) BytesRead(t *Turn) float64 {
	proc, err := procfs.NewProc(p.pid)
	t.Must(err)
	io, err := proc.IO()
	t.Must(err)
	return float64(io.RChar)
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
