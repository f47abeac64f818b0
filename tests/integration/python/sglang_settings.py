"""What the tests tell SGLang before it is imported, on any platform."""

OFFLINE = {
    "MOEGEMM_SGLANG": "1",
    "HF_HUB_OFFLINE": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
