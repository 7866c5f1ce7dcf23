package embedded

import (
	"math"
	"syscall"
)

// roomFor returns by how many bytes a file of this size can grow in a directory.
// Both the disk and the process's limit on the size of files bound that.
func roomFor(dir string, size int64) (int64, error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return 0, err
	}
	free := disk.Bavail * uint64(disk.Bsize) //nolint:gosec // never negative
	if disk.Blocks == 0 {                    // The file system does not say.
		free = math.MaxInt64
	}
	signed := func(n uint64) int64 { return int64(min(n, math.MaxInt64)) }
	return min(signed(free), signed(limit.Cur)-size), nil
}
