package extproc

import "sync"

// frameSize is the most data that an HTTP/2 frame to grpc-go holds.
const frameSize = 16 << 10

// frames lends gRPC the buffers that it reads frames into. Unlike gRPC's own
// pool it does not clear them, since each is filled before it is read.
type frames struct{ pool sync.Pool }

// Get implements mem.BufferPool.
func (f *frames) Get(length int) *[]byte {
	if length <= frameSize {
		if buffer, ok := f.pool.Get().(*[]byte); ok {
			*buffer = (*buffer)[:length]
			return buffer
		}
	}
	return new(make([]byte, length, max(length, frameSize)))
}

// Put implements mem.BufferPool.
func (f *frames) Put(buffer *[]byte) {
	if cap(*buffer) == frameSize {
		f.pool.Put(buffer)
	}
}
