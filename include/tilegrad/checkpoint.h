/* Checkpoints, from which training goes on with the bits of an unbroken run.
 *
 *     tg_checkpoint_options options = tg_checkpoint_defaults(model, optimizer);
 *     tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
 *     tg_checkpoints_load(checkpoints);
 *     for (int64_t step = tg_checkpoints_step(checkpoints) + 1; step <= steps; step++) {
 *         if (tg_error() != TG_OK) break;
 *         train_one_step(step);
 *         if (step % 1000 == 0) tg_checkpoints_save(checkpoints, step, NULL);
 *         tg_checkpoints_poll(checkpoints);
 *     }
 *     tg_checkpoints_close(checkpoints);
 *     if (tg_error() != TG_OK) fprintf(stderr, "%s\n", tg_error_message());
 *
 * Derive the batch and the learning rate from the step's number, or put them into the note. A
 * checkpoint appears whole or not at all, even after a power cut. The object is for one thread.
 * Several ranks make all calls together, on a folder that they share; any count can load it. */
#ifndef TILEGRAD_CHECKPOINT_H
#define TILEGRAD_CHECKPOINT_H

#include <tilegrad/optim.h>

/* A folder of checkpoints, and the state that they hold. */
typedef struct tg_checkpoints tg_checkpoints;

/* A checkpoint holds the state of the objects named here, and of the shared generator. Each pointer
 * may be NULL. The objects must outlive the tg_checkpoints. */
typedef struct {
    size_t size;
    tg_module *module;
    tg_optimizer *optimizer;
    const tg_dict *tensors; /* any others, such as averaged weights */
    tg_generator *const *generators;
    size_t generator_count;
    bool locks;   /* false if you only load, or keep other writers out yourself */
    int64_t keep; /* once a new one is whole, all but this many are removed; 0 keeps all */
    /* Not 0: leaves out the module's frozen parameters, which you then load from where they came.
     */
    int64_t skips_frozen;
} tg_checkpoint_options;

static inline tg_checkpoint_options tg_checkpoint_defaults(tg_module *module,
                                                           tg_optimizer *optimizer) {
    tg_checkpoint_options options = {sizeof options, module, optimizer, NULL, NULL, 0,
                                     true,           2,      false};
    return options;
}

/* Makes the folder and locks it; one that another process has open is TG_ERROR_IO. The caller
 * closes the result, which is NULL on an error. */
TG_API tg_checkpoints *tg_checkpoints_open(const char *folder,
                                           const tg_checkpoint_options *options);

/* Waits as tg_checkpoints_wait does, and frees them. Call it before tg_shutdown. Ignores NULL. */
TG_API tg_status tg_checkpoints_close(tg_checkpoints *checkpoints);

/* Sets the state from the newest checkpoint that is not damaged, and returns once it has been read.
 * It changes nothing on the disk. An empty folder is no error. If all are damaged, or the names,
 * shapes or types are not the state's, it is an error and nothing changes. So is a file that the
 * system cannot read, which is TG_ERROR_IO and not taken for damage. */
TG_API tg_status tg_checkpoints_load(tg_checkpoints *checkpoints);

/* Starts to save the state as it is now, and returns while another thread writes it. First waits
 * for the save before. `step` must be later than every checkpoint in the folder, except those that
 * loading found damaged, which are now renamed. `note` is NULL or any UTF-8 text. */
TG_API tg_status tg_checkpoints_save(tg_checkpoints *checkpoints, int64_t step, const char *note);

/* A save is completed by the first of these calls after its thread has finished: the checkpoint
 * then appears in the folder, or its error is raised. tg_checkpoints_wait waits for the thread, and
 * tg_checkpoints_poll does not. A failed save leaves the earlier ones as they were. */
TG_API tg_status tg_checkpoints_poll(tg_checkpoints *checkpoints);
TG_API tg_status tg_checkpoints_wait(tg_checkpoints *checkpoints);

/* The step of the last checkpoint to be loaded or to appear; 0 before any. */
TG_API int64_t tg_checkpoints_step(const tg_checkpoints *checkpoints);

/* The time that the last save took; 0 before any. */
TG_API double tg_checkpoints_seconds(const tg_checkpoints *checkpoints);

/* This and the next two describe the last load. Their texts belong to the checkpoints until the
 * next load, and are "" if there is none. The note is the one that tg_checkpoints_save was
 * given. */
TG_API const char *tg_checkpoints_note(const tg_checkpoints *checkpoints);

/* A line for each checkpoint that was passed over, with the reason. */
TG_API const char *tg_checkpoints_damage(const tg_checkpoints *checkpoints);

/* False if the workers, the options of tg_init or the build are not those that saved it. Training
 * then agrees with an unbroken run within rounding. */
TG_API bool tg_checkpoints_is_exact(const tg_checkpoints *checkpoints);

#endif
