# Reviews in browsers, which send a cookie and no token.
policy: ../policy.yaml
callers:
  office: {address: 192.0.2.1}
tests:
  - name: sixty accounts at one address get sixty reviews
    as: office
    steps:
      - {path: /reviews/7, headers: {cookie: "theme=dark; session=s{n}"}, times: 60}
      - {path: /reviews/7, headers: {cookie: session=another}, expect: {refused: review-address}}

  - name: one account gets thirty, at any address
    steps:
      - {as: office, path: /reviews/7, headers: {cookie: "visit={n}; session=s1"}, times: 30}
      - {as: {address: 192.0.2.2}, path: /reviews/7, headers: {cookie: session=s1}, expect: {refused: review-account}}

  - name: visitors who are signed out have only the limit of their address
    as: office
    steps:
      - {path: /reviews/7, times: 60}
      - {path: /reviews/7, expect: {refused: review-address}}
