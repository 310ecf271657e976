package pgtest

import "github.com/halfpast/halfpast/internal/localpg"

const (
	memoryDir = "/dev/shm"
	// memoryNeeded leaves room for the servers of several packages at once.
	memoryNeeded = 6 << 30
)

// dataRoot returns where servers keep their data, or "" for the usual temporary directory. Making and syncing files on
// a disk is much of what a short test costs. No test cuts the power, so none can tell memory from a disk's cache.
func dataRoot() string {
	free, _, err := localpg.DiskSpace(memoryDir)
	if err != nil || free < memoryNeeded {
		return ""
	}
	return memoryDir
}
