package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// SecretVariable holds the signing secret. There is no flag for it, since other users can see a command line.
const SecretVariable = "MCPLIMIT_WEBHOOK_SECRET" //nolint:gosec // the name, and not the secret

// postWithin is how long a receiver has to answer. Standard Webhooks recommends 15 to 30 seconds.
const postWithin = 15 * time.Second

// Receiver is where events are posted.
type Receiver struct {
	url    *url.URL
	signer *standardwebhooks.Webhook
	client *http.Client
}

// ParseURL reads a receiver's address. No error repeats it, since it may hold a token.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("write an http or https URL, such as https://billing.example.com/events")
	}
	return u, nil
}

// NewReceiver returns the receiver at an address, whose events are signed with a secret.
func NewReceiver(u *url.URL, secret string) (*Receiver, error) {
	const advice = "make one with: echo whsec_$(openssl rand -base64 32)"
	secret = strings.TrimSpace(secret)
	if secret == "" {
		return nil, errors.New("events are signed, so set " + SecretVariable + "; " + advice)
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, errors.New(SecretVariable + " is not base64, with or without whsec_ before it; " + advice)
	}
	// A redirect is a failure: events go only to the address that the operator gave.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Receiver{u, signer, &http.Client{Timeout: postWithin, CheckRedirect: stay}}, nil
}

// post makes one attempt. Each is signed anew, because receivers refuse an old timestamp.
func (r *Receiver) post(ctx context.Context, e *stored) error {
	now := time.Now()
	signature, err := r.signer.Sign(e.ID, now, e.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url.String(), bytes.NewReader(e.Body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "mcplimit")
	request.Header.Set(standardwebhooks.HeaderWebhookID, e.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := r.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // This only lets the connection be used again.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered with status %d", response.StatusCode)
	}
	return nil
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
