package kept

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"math"
	"strings"

	"mcplimit/internal/fit"
	"mcplimit/store"
)

// MaxCursor is the most characters that a cursor has.
const MaxCursor = 80

const checkSize = 3

var spelling = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Ticket is the secret of one kept result.
type Ticket [16]byte

// NewTicket returns a ticket that nobody can guess.
func NewTicket() (t Ticket) {
	_, _ = rand.Read(t[:]) // It never fails.
	return t
}

// derive returns 32 bytes that depend on the ticket and on a purpose, and say nothing of the ticket.
func (t Ticket) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, t[:])
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

func (t Ticket) id() store.Digest { return store.Digest(t.derive("id")) }

func (t Ticket) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(t.derive("key")) // The key has a valid size.
	sealer, _ := cipher.NewGCM(block)          // AES has the block size that GCM needs.
	return sealer
}

// Cursor returns the cursor for a position in the ticket's result.
func (t Ticket) Cursor(at fit.Position) string {
	var numbers []byte
	if at != (fit.Position{}) {
		for _, n := range []int{at.Section, at.Offset, at.Line, int(at.Search)} {
			numbers = binary.AppendUvarint(numbers, uint64(n)) //nolint:gosec // None is negative.
		}
	}
	check := t.derive("cursor " + string(numbers))[:checkSize]
	return spelling.EncodeToString(append(append(t[:], numbers...), check...))
}

// ParseCursor reads a cursor. It forgives the quotation marks and full stops that a model may copy with it.
func ParseCursor(text string) (t Ticket, at fit.Position, ok bool) {
	text = strings.Trim(text, " \t\n\"'`.")
	if len(text) > MaxCursor {
		return t, at, false
	}
	raw, err := spelling.DecodeString(text)
	if err != nil || len(raw) < len(t)+checkSize {
		return t, at, false
	}
	t = Ticket(raw)
	numbers := raw[len(t) : len(raw)-checkSize]
	next := func(most uint64) int {
		n, size := binary.Uvarint(numbers)
		numbers = numbers[max(size, 0):]
		return int(min(n, most)) //nolint:gosec // At most 2^31.
	}
	at = fit.Position{Section: next(math.MaxInt32), Offset: next(math.MaxInt32), Line: next(math.MaxInt32)}
	at.Search = uint16(next(math.MaxUint16)) //nolint:gosec // As above.
	return t, at, t.Cursor(at) == text
}
