// Publishes "hi" to each subject that is an argument, on the server of $URL.
#include <nats/nats.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    natsConnection *connection = NULL;
    natsStatus status = natsConnection_ConnectTo(&connection, getenv("URL"));
    if (status != NATS_OK) {
        nats_PrintLastErrorStack(stderr);
        return 1;
    }
    for (int i = 1; i < argc && status == NATS_OK; i++) {
        status = natsConnection_PublishString(connection, argv[i], "hi");
    }
    if (status == NATS_OK) {
        status = natsConnection_Flush(connection);
    }
    const char *error = "";
    natsConnection_GetLastError(connection, &error);
    puts(error);
    return status != NATS_OK;
}
