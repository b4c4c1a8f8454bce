/* probes.c - USDT probes, which <sys/sdt.h> describes in notes: the addresses of the probe, of the
 * section .stapsdt.base and of the semaphore, and then provider, name and arguments. */
#include "agent/symbols/reader/binary.h"

#include "agent/symbols/reader/cursor.h"

#define NOTE_OWNER "stapsdt"
enum { NOTE_TYPE = 3, TEXTS = 3 };

/* A tool that moves an object after linking leaves its notes alone, but moves the base. */
static void add_probe(struct cursor note, uint64_t base, struct buffer *value)
{
    uint64_t address = take_bytes(&note, 8), noted_base = take_bytes(&note, 8);
    uint64_t semaphore = take_bytes(&note, 8), moved = base ? base - noted_base : 0;
    struct buffer probe = { 0 };
    buffer_append(&probe, (uint64_t[]){ address + moved, semaphore ? semaphore + moved : 0 }, 16);
    for (int i = 0; i < TEXTS; i++) {
        const char *text = take_text(&note) ?: "";
        buffer_append(&probe, text, strlen(text) + 1);
    }
    if (address) /* else the linker has dropped its function */
        wire_put(value, (struct wire_item){ probe.data, probe.size });
    buffer_free(&probe);
}

void answer_probes(struct binary *b, struct wire_item key, struct buffer *value)
{
    (void)key;
    Elf *elf = binary_elf(b, FILE_MAIN);
    Elf_Data *notes = elf_section_data(elf, ".note.stapsdt")
                          ?: elf_section_data(binary_elf(b, FILE_DEBUG), ".note.stapsdt");
    GElf_Shdr section;
    uint64_t base = elf_section(elf, ".stapsdt.base", &section) ? section.sh_addr : 0;
    GElf_Nhdr header;
    for (size_t at = 0, owner, body;
         notes && (at = gelf_getnote(notes, at, &header, &owner, &body));) {
        const uint8_t *bytes = notes->d_buf;
        if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof NOTE_OWNER &&
            memcmp(bytes + owner, NOTE_OWNER, sizeof NOTE_OWNER) == 0)
            add_probe((struct cursor){ bytes + body, bytes + body + header.n_descsz, 0 }, base,
                      value);
    }
}
